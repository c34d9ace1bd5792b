"""Runs the subjects of tests/survey, and has the scripts of docs/frameworks confirm each failure.

Name libraries first to run only those. Flags that are not listed here go to distop test, and then
the tables are printed and the page stays as it is.
"""

import argparse
import importlib.metadata
import importlib.util
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from survey_cells import Cell, Verdict, cell_of, is_confirmed
from survey_tables import SIDE_BY_SIDE, Results, sections_of, with_sections

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "apps/python"))
from distop._launcher import ON_ONE_MACHINE

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/frameworks.md"
SCRIPTS = ROOT / "docs/frameworks"
COMMON = "--keep-going --shrink 0 --timeout 20"
SECONDS_FOR_SCRIPT = 120

# The partitioner's work stays the same. Only the machine code is made less carefully.
QUICK_XLA = (
    "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false "
    "--xla_cpu_parallel_codegen_split_count=1"
)
FOR_SCRIPTS = {
    **ON_ONE_MACHINE,
    "PET_LOCAL_ADDR": "127.0.0.1",
    "JAX_PLATFORMS": "cpu",
    "OMP_NUM_THREADS": "1",
}


@dataclass(frozen=True)
class Library:
    title: str
    module: str
    packages: tuple[str, ...]  # whose versions matter
    flags: str
    xla_flags: str = ""


LIBRARIES = {
    "dtensor": Library("DTensor", "torch", ("torch",), "--cases 50 --jobs 2 --preload torch"),
    "jax": Library("JAX", "jax", ("jax", "jaxlib"), "--cases 40 --jobs 2", QUICK_XLA),
    "megatron": Library(
        "Megatron-Core",
        "megatron",
        ("megatron-core", "torch"),
        "--cases 50 --preload megatron.core",
    ),
    "distdl": Library("DistDL", "distdl", ("distdl", "torch", "mpi4py", "numpy"), "--cases 30"),
}


def run_subjects(name: str, distop: str, flags: list[str], reports: Path) -> Results:
    library = LIBRARIES[name]
    arguments = ["test", f"tests/survey/{name}", *f"{library.flags} {COMMON}".split(), *flags]
    versions = ", ".join(f"{each} {importlib.metadata.version(each)}" for each in library.packages)
    report = reports / f"{name}.json"
    report.unlink(missing_ok=True)
    subprocess.run(
        [distop, *arguments, "--python", sys.executable, "--json", str(report)],
        cwd=ROOT,
        env={**os.environ, "XLA_FLAGS": library.xla_flags},
        stdout=sys.stderr,
        check=False,
    )
    found = json.loads(report.read_text(encoding="utf-8")) if report.exists() else {}
    if not found.get("complete"):
        sys.exit(f"survey: the run of {library.title} is incomplete.")
    command = shlex.join(["distop", *arguments])
    if library.xla_flags:
        command = f"XLA_FLAGS={shlex.quote(library.xla_flags)} {command}"
    return Results(
        title=library.title,
        versions=versions,
        command=command,
        cells=list(map(cell_of, found["cases"])),
    )


def output_of(script: Path) -> str:
    """Its docstring has the command that runs it."""
    (command,) = re.findall(r"^(?:torchrun|mpirun) .*", script.read_text(encoding="utf-8"), re.M)
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    print(f"$ {command}", file=sys.stderr)
    done = subprocess.run(
        ["timeout", str(SECONDS_FOR_SCRIPT), *shlex.split(command)],
        cwd=SCRIPTS,
        env={**os.environ, **FOR_SCRIPTS, "PATH": path, "XLA_FLAGS": ""},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    print(done.stdout if done.returncode == 0 else done.stderr, file=sys.stderr)
    return done.stdout if done.returncode == 0 else ""


def confirm(name: str, cells: list[Cell]) -> None:
    for script in sorted(SCRIPTS.glob(f"{name}_*.py")):
        words = set(re.findall(r"\w+", script.read_text(encoding="utf-8")))
        named = [cell for cell in cells if cell.has_failed() and cell.function in words]
        output = output_of(script) if named else ""
        for cell in named:
            if is_confirmed(cell, output):
                cell.script = script


def problems_in(results: Results) -> list[str]:
    problems = []
    for cell in results.cells:
        if cell.verdict is Verdict.UNKNOWN:
            problems.append(f"{cell.function} of {results.title} has no verdict")
        elif cell.has_failed() and cell.script is None:
            problems.append(f"{cell.function} of {results.title} fails, and no script confirms it")
    return problems


def main() -> int:
    parser = argparse.ArgumentParser("scripts/survey", description=__doc__, allow_abbrev=False)
    parser.add_argument("--distop", default=ROOT / "build/bin/distop", type=Path)
    parser.add_argument("--reports", default=ROOT / "build-survey", type=Path, metavar="DIR")
    arguments, others = parser.parse_known_args()
    chosen = list(itertools.takewhile(LIBRARIES.__contains__, others))
    flags = others[len(chosen) :]
    arguments.reports.mkdir(parents=True, exist_ok=True)
    start = time.monotonic()
    results = {}
    for name in chosen or LIBRARIES:
        if importlib.util.find_spec(LIBRARIES[name].module) is not None:
            distop = str(arguments.distop.resolve())
            results[name] = run_subjects(name, distop, flags, arguments.reports.resolve())
            confirm(name, results[name].cells)
        elif name == "distdl" and not chosen:
            print("survey: DistDL is not installed, so its table stays as it is.", file=sys.stderr)
        else:
            sys.exit(f"survey: {sys.executable} cannot import {LIBRARIES[name].module}.")
    sections = sections_of(results)
    problems = [problem for each in results.values() for problem in problems_in(each)]
    has_half_a_matrix = len(results.keys() & SIDE_BY_SIDE) == 1
    if flags or problems or has_half_a_matrix:
        print("\n".join(sections.values()))
    else:
        PAGE.write_text(with_sections(PAGE.read_text(encoding="utf-8"), sections), encoding="utf-8")
    for problem in problems:
        print(f"survey: {problem}.", file=sys.stderr)
    print(f"survey: {time.monotonic() - start:.0f} s", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
