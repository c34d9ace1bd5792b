"""The archive of scripts/gpu-check, and its steps."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from support import ROOT, DoubleTest


def call(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def steps_that(verdict, result):
    return re.findall(rf"^(\S+) +(?:\d+ s +)?{verdict}", result.stdout, re.MULTILINE)


class Steps(DoubleTest):
    def steps(self, *arguments, status, program=os.environ["DISTOP_ON_DOUBLE"], **environment):
        command = [ROOT / "scripts/gpu/steps", "--out", self.folder, *arguments]
        result = call(*command, env={**os.environ, "DISTOP": str(program), **environment})
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def stand_in(self, script):
        program = self.folder / "distop"
        program.write_text(f'#!/bin/sh\n[ "$1" = --version ] && exit\n{script}\n')
        program.chmod(0o755)
        return program

    def test_all_pass_on_the_double(self):
        names = self.steps("--list", status=0).stdout.split()
        for name in ("sanitizer", "rates"):  # which need a real GPU
            names.remove(name)
        result = self.steps("--short", "--limit", "300", *names, status=0)
        self.assertEqual(steps_that("ok", result), names)

    def test_the_fuzzer_of_the_short_form_meets_every_op(self):
        self.steps("--backend", "cpu", "fuzz", status=0, program=os.environ["DISTOP"])
        log = (self.folder / "check.log").read_text()
        flags = re.search(r"'fuzz' (.*) '--out'", log)[1].replace("'", "").split()
        drawn = call(os.environ["DISTOP"], "fuzz", *flags, "--list").stdout
        ops = re.findall(r"^(\w+)  ", call(os.environ["DISTOP"], "ops").stdout, re.MULTILINE)
        self.assertGreaterEqual(len(ops), 40)
        self.assertEqual(set(ops) - set(re.findall(r'"op":"(\w+)"', drawn)), set())

    def test_a_failure_is_named_and_its_case_is_saved(self):
        result = self.steps("--short", "start", "fuzz", status=1, DOUBLE_ILLEGAL_ADDRESS="2000")
        self.assertEqual(
            (steps_that("ok", result), steps_that("FAILED", result)), (["start"], ["fuzz"])
        )
        self.assertEqual(
            {file.name for file in self.folder.iterdir()}, {"check.log", "shrunk-1.json"}
        )

    def test_it_fails_if_cudnn_does_not_run_or_the_workspace_does_not_fit(self):
        self.steps("--short", "start", status=1, DOUBLE_FAILING_ENGINES="7")
        self.steps("--short", "workspace", status=1, DOUBLE_WORKSPACE_BYTES=str(1 << 40))

    def test_without_a_gpu_it_stops_at_once(self):
        result = self.steps(status=1, DOUBLE_RANK_WITHOUT_GPU="0")
        self.assertEqual(steps_that("FAILED", result), ["start"])
        self.assertIn("no GPU is usable", result.stdout)

    def test_a_step_that_hangs_is_stopped_and_the_next_runs(self):
        program = self.stand_in("exec sleep 600")
        result = self.steps("--limit", "1", "fuzz", "tf32", status=1, program=program)
        self.assertEqual(steps_that("FAILED: stopped at its limit", result), ["fuzz", "tf32"])

    def test_a_signal_ends_the_step_and_the_check(self):
        program = self.stand_in(f'echo $$ >"{self.folder}/pid"; exec sleep 600')
        for number in (signal.SIGINT, signal.SIGTERM):
            pid = self.folder / "pid"
            pid.write_text("")
            check = subprocess.Popen(
                [ROOT / "scripts/gpu/steps", "--out", self.folder, "fuzz", "tf32"],
                env={**os.environ, "DISTOP": str(program)},
                stdout=subprocess.PIPE,
                text=True,
                # A shell cannot trap what its parent ignored.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
            while not pid.read_text() and check.poll() is None:
                time.sleep(0.05)
            check.send_signal(number)
            self.assertIn("Interrupted", check.communicate(timeout=20)[0])
            self.assertEqual(check.returncode, 1)
            self.assertFalse(Path("/proc", pid.read_text().strip()).exists())

    def test_a_status_alone_passes_no_step(self):
        self.steps("fuzz", status=1, program=self.stand_in("exit 0"))
        missed = "echo; echo 1 passed, 5 failed, 0 errors, 0 skipped; exit 1"
        self.steps("fault-drop", status=1, program=self.stand_in(missed))
        slow = "echo timed out after 3 s: process 0 is in the checks; exit 3"
        self.steps("fault-stall", status=1, program=self.stand_in(slow))
        self.steps("--backend", "cpu", "sanitizer", status=1)
        self.steps("no-such-step", status=2)
        self.steps("fuzz", status=2, CASES="1e3")


@unittest.skipUnless(
    call("sh", "-c", "ompi_info --version").stdout.startswith("Open MPI v4."), "needs Open MPI 4"
)
class Archive(DoubleTest):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.archive = Path(scratch.name) / "check.tar.gz"
        cls.machine = Path(scratch.name) / "machine"
        cls.top = cls.machine / "some folder"
        cls.top.mkdir(parents=True)
        call(ROOT / "scripts/gpu/pack", os.environ["BUILD"], cls.archive, check=True)
        call("tar", "-xf", cls.archive, "-C", cls.top, check=True)

    def test_it_is_under_48_mib(self):
        self.assertLess(self.archive.stat().st_size, 48 << 20)

    def test_it_passes_on_the_cpu_of_a_machine_with_only_glibc_bash_and_coreutils(self):
        isolated = ["unshare", "--map-root-user", "--mount", "--net", "--pid", "--fork"]
        if (
            not shutil.which("ip")
            or call(*isolated, "mount", "-t", "proc", "x", "/proc").returncode
        ):
            self.skipTest("needs ip, and namespaces of its own")
        tools = "bash env date dirname id ln mkdir mktemp readlink rm tail tee timeout touch tr wc"
        programs = [shutil.which(tool) for tool in tools.split()]
        libraries = re.findall(r"(/\S+) \(0x", call("ldd", *programs).stdout)
        glibc = next(Path(path).parent for path in libraries if "/libc.so" in path)
        libraries += [glibc / "libm.so.6", *glibc.glob("libmvec.so.1")]
        for source, target in [
            *((p, f"usr/bin/{Path(p).name}") for p in programs),
            *((p, str(p)[1:]) for p in libraries),
        ]:
            (self.machine / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, self.machine / target)
        script = """set -e; ip link set lo up; cd "$0"; mkdir -p proc dev sys tmp
            mount -t proc proc proc; mount --rbind /dev dev; mount --rbind /sys sys
            exec chroot . env -i PATH=/usr/bin "/some folder/check" --backend cpu --out /out"""
        result = call(*isolated, "sh", "-c", script, self.machine)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertIn("fuzz-4", steps_that("ok", result))

    def test_it_takes_each_cuda_library_with_its_parts_from_pip_unless_told_otherwise(self):
        cudart, cublas, cudnn = (self.top / "etc/cuda-libraries").read_text().split()
        cublas_lt = cublas.replace("cublas", "cublasLt")
        pip, own = self.folder / "packages/nvidia", self.folder / "own"
        files = [pip / "cu13/lib" / name for name in (cudart, cublas, cublas_lt)]
        files += [pip / "cudnn/lib" / name for name in (cudnn, "libcudnn_graph.so.9")]
        chosen = [own / cudnn, own / "libcudnn_graph.so.9"]
        for file in [*files, *chosen, own / cublas_lt]:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()

        def found(**environment):
            script = 'IFS=: read -r _ links _ <<<"$LD_LIBRARY_PATH"; readlink "$links"/*'
            environment |= {"PATH": os.environ["PATH"], "PYTHONPATH": str(pip.parent)}
            result = call(self.top / "check", "--exec", "bash", "-c", script, env=environment)
            return set(map(Path, result.stdout.splitlines()))

        self.assertEqual(found(), set(files))
        self.assertEqual(found(CUDA_LIBS=str(own)), {*files[:3], *chosen})
