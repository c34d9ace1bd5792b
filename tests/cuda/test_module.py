"""The module that nvcc built."""

import ctypes
import os
import re
import struct
import subprocess
import unittest
from pathlib import Path

MODULE = os.environ["DISTOP_CUDA_MODULE"]


class Module(unittest.TestCase):
    def test_it_loads_and_exports_its_entry(self):
        self.assertTrue(hasattr(ctypes.CDLL(MODULE), "distop_make_cuda_backend"))

    def test_it_holds_code_for_each_architecture_and_ptx(self):
        # An entry of a fat binary starts with its kind (1 is PTX, 2 is machine code) and a
        # version, and has its architecture at byte 28.
        module = Path(MODULE).read_bytes()
        for architecture in os.environ["ARCHITECTURES"].split(","):
            number, _, only = architecture.partition("-")
            for kind in {"real": [2], "virtual": [1], "": [1, 2]}[only]:
                header = re.escape(struct.pack("<HH", kind, 0x101))
                entry = header + b".{24}" + re.escape(struct.pack("<I", int(number)))
                self.assertIsNotNone(re.search(entry, module, re.DOTALL), (number, kind))

    def test_ptxas_gives_the_common_kernels_no_local_memory(self):
        reports = Path(os.environ["BUILD"], "lib/kernels/cuda").rglob("*.ptxas")
        text = "".join(report.read_text() for report in reports)
        frames = re.findall(r"Function properties for (\w*each_\w*)\s+(\d+) bytes stack", text)
        for kernel in ("Map", "Scan", "Take", "Resample", "MaxPool", "Lookup", "Weights"):
            self.assertTrue(any(f"{kernel}Kernel" in name for name, _ in frames), kernel)
        # The kernels of general.cu; and float64 maps of two arguments, for their sines.
        rare = re.compile("GeneralKernel|MapKernelIdLi2E")
        self.assertEqual([n for n, size in frames if size != "0" and not rare.search(n)], [])

    def test_the_program_itself_links_no_cuda_library(self):
        needed = subprocess.check_output(["ldd", os.environ["DISTOP"]], text=True)
        self.assertNotRegex(needed, "libcu(dart|dnn|blas)")
