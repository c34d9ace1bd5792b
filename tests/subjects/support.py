"""Runs `distop test` as a user does. FRAMEWORKS names a Python with PyTorch, JAX and mpi4py."""

import json
import os
import subprocess
import tempfile
import textwrap
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FILES = ROOT / "tests/subjects/files"
DISTOP = os.environ["DISTOP"]
PYTHON = os.environ["FRAMEWORKS"]


def call(*command, cwd=FILES, **options):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=800, **options)


class Run:
    def __init__(self, *arguments, cwd=FILES, python=PYTHON):
        with tempfile.NamedTemporaryFile(suffix=".json") as report:
            flags = ["--python", python, "--json", report.name]
            result = call(DISTOP, "test", *arguments, *flags, cwd=cwd)
            cases = json.loads(Path(report.name).read_text() or "{}").get("cases", [])
        self.status = result.returncode
        self.text = result.stdout + result.stderr
        self.cases = {case["name"].split("::")[-1]: case for case in cases}

    def __getitem__(self, name):
        return self.cases[name]

    def statuses(self):
        return {name: case["status"] for name, case in self.cases.items()}

    def statuses_by_name(self):
        return {name: "failed" if name.endswith("_wrong") else "passed" for name in self.cases}


def failed_check(case):
    return next(check for check in case["checks"] if not check["passed"])


class InFolder(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def write(self, name, source):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))
        return path
