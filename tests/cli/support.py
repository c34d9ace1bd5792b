"""Runs distop as a user does, in a scratch folder. DISTOP names the program, MPIEXEC mpirun."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

DISTOP = os.path.abspath(shutil.which(os.environ["DISTOP"]) or os.environ["DISTOP"])
MPIEXEC = os.environ.get("MPIEXEC", "mpirun")
ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 120
ENVIRONMENT = {
    **os.environ,
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}


def cut(shape, partition, **more):
    return {"shape": shape, "partition": partition, **more}


def placed(shape, mesh, *placements, **more):
    return {"shape": shape, "mesh": mesh, "placements": list(placements), **more}


def case(op, x, params=None, **more):
    return {"name": op, "op": op, "params": params or {}, "inputs": {"x": x}, **more}


def relu(name="relu", **more):
    return case("relu", cut([6], [2]), name=name, **more)


def conv(name="conv", **more):
    params = {"out_channels": 2, "kernel_size": 3, "padding": 1}
    return case("conv", cut([1, 2, 8, 8], [1, 1, 2, 2]), params, name=name, **more)


def failing(name="failing"):
    return relu(name, expect={"world_size": 99})


def refused(name="refused"):
    return {**relu(name), "op": "no_such_op"}


def command(arguments, processes=None):
    launcher = [MPIEXEC, "-np", str(processes)] if processes else []
    return [*launcher, DISTOP, *map(str, arguments)]


class DistopTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def write(self, content, name="cases.json"):
        """Saves bytes and text as they are, and anything else as JSON."""
        if not isinstance(content, (bytes, str)):
            content = json.dumps(content, indent=1)
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def load(self, name):
        return json.loads((self.folder / name).read_text())

    def execute(self, words, status=0, stdin="", env=None, **options):
        """Runs a command, and checks its exit status unless `status` is None."""
        done = subprocess.run(
            words,
            cwd=self.folder,
            env={**ENVIRONMENT, **(env or {})},
            input=stdin,
            stderr=subprocess.PIPE,
            text=True,
            timeout=PATIENCE,
            check=False,
            **{"stdout": subprocess.PIPE, **options},
        )
        if status is not None:
            shown = f"{words}\n{(done.stdout or '')[-1500:]}\n{done.stderr[-1500:]}"
            self.assertEqual(done.returncode, status, shown)
        return done

    def distop(self, *arguments, processes=None, **options):
        return self.execute(command(arguments, processes), **options)

    def run_cases(self, content, *arguments, **options):
        return self.distop(*arguments, "--scenario", self.write(content), **options)

    def report(self, content, *arguments, **options):
        return json.loads(self.run_cases(content, *arguments, "--json", "-", **options).stdout)

    def one(self, content, *arguments, **options):
        (only,) = self.report(content, *arguments, **options)["cases"]
        return only

    def error(self, content, *arguments):
        only = self.one(content, *arguments, status=2)
        self.assertEqual(only["status"], "error")
        return only["error"]

    def statuses(self, content, *arguments, **options):
        return [c["status"] for c in self.report(content, *arguments, **options)["cases"]]

    def names(self, content, *arguments):
        return self.run_cases(content, "--list", *arguments).stdout.splitlines()
