"""Calls the program distop: from a test, and as the command of a wheel."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

from ._subject import Subject

IN_WORKER = "DISTOP_WORKER"
DEFAULT_RANKS = 4
# Under mpirun or srun these tell the program to leave all work to the first task.
OF_LAUNCHERS = ("OMPI_COMM_WORLD_", "PMI_", "PMIX_")


def find_program() -> str:
    package = Path(__file__).absolute().parent
    in_wheel = package / "_prefix/bin"
    in_prefix = os.path.normpath(package / "../../../../bin")  # from share/distop/python/distop
    folders = os.pathsep.join([str(in_wheel), in_prefix, *os.get_exec_path()])
    program = shutil.which("distop", path=folders)
    if program is None:
        raise FileNotFoundError("the program distop is not on the PATH")
    return program


def main() -> NoReturn:
    program = find_program()
    os.environ["DISTOP_OWN_PYTHON"] = sys.executable
    name = "distop" if shutil.which("distop") == sys.argv[0] else sys.argv[0]  # for rerun lines
    os.execv(program, [name, *sys.argv[1:]])


def name_of(subject: Subject[..., Any], caller: dict[str, Any]) -> str:
    """As file::name. The file that declares it comes first, so that a rerun needs no test."""
    modules = [caller, *(getattr(m, "__dict__", {}) for m in list(sys.modules.values()))]
    modules.sort(key=lambda module: module.get("__file__") != subject.declaration.file)
    for module in modules:
        for name, value in list(module.items()):
            if value is subject and module.get("__file__"):
                return f"{os.path.relpath(module['__file__'])}::{name}"
    raise ValueError("the ranks must import the subject, so define it at the top level of a file")


def verify(
    subject: Subject[..., Any], cases: int = 100, seed: int = 0, ranks: int = DEFAULT_RANKS
) -> None:
    """Does what `distop test` does, and raises AssertionError with its text unless it passes.

    A module must define the subject at its top level, since each rank imports it anew.
    """
    __tracebackhide__ = True  # for pytest
    if not isinstance(subject, Subject):
        raise TypeError(f"verify takes what distop.sharded makes, not {subject!r}")
    if IN_WORKER in os.environ:  # a script that calls verify is being imported by a rank
        return
    name = name_of(subject, sys._getframe(1).f_globals)
    command = [find_program(), "test", "--python", sys.executable, "--color", "never"]
    command += ["--cases", str(cases), "--seed", str(seed)]
    if ranks != DEFAULT_RANKS:  # which a subject may go beyond, if all its meshes are larger
        command += ["--ranks", str(ranks)]
    command.append("./" + name if name.startswith("-") else name)
    environment = {k: v for k, v in os.environ.items() if not k.startswith(OF_LAUNCHERS)}
    done = subprocess.run(
        command,
        # The ranks find what this process finds, such as the folders that pytest has added.
        env={**environment, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        check=False,
    )
    if done.returncode != 0:
        raise AssertionError(done.stdout.rstrip())
    print(done.stdout, end="")
