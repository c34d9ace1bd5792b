"""Runs programs and their faults on distop's dumps, and has `distop check` judge the results."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .arithmetic import EXACT, Array, rounded
from .catalogue import Fault, Program, Scenario
from .dumps import Dump, Json, Tensors, check, dump_cases, submit, submitted
from .ranks import launch


@dataclass(frozen=True)
class Setting:
    size: str
    dtype: str
    seed: int


@dataclass(frozen=True)
class Trial:
    """A right program if `fault` is None. `errors` are measured only for a fault that passed."""

    program: Program
    fault: Fault | None
    setting: Setting
    report: Json
    errors: dict[str, float]


def results_of(program: Program, fault: Fault | None, dump: Dump) -> list[Tensors]:
    dtype = dump.report["dtype"]
    factors = fault.factors if fault else {}
    switches = (*program.switches, fault.name) if fault and not factors else program.switches
    results = launch(program.run, dump, dtype, switches)
    with np.errstate(all="ignore"):
        for tensors in results:
            tensors.update({name: tensors[name] * factor for name, factor in factors.items()})
        return [{name: rounded(t, dtype) for name, t in tensors.items()} for tensors in results]


def squared_error(got: Array, exact: Array) -> float:
    differs = got != exact
    total = float(np.square(got[differs].astype(np.float64) - exact[differs]).sum())
    return math.inf if math.isnan(total) else total


def relative_error(tensor: str, got: Dump, exact: list[Tensors]) -> float:
    """||got - exact|| / ||exact||, with the worst replica of each block."""
    layout = got.layout(tensor)
    errors: dict[object, float] = {}
    norms: dict[object, float] = {}
    for block in layout["blocks"]:
        rank = block["rank"]
        place = rank if layout.get("rankwise") else tuple(block["start"])
        want = exact[rank][tensor]
        errors[place] = max(errors.get(place, 0), squared_error(got.read(tensor, rank), want))
        norms[place] = float(np.square(want[np.isfinite(want)]).sum())
    error = sum(errors.values())
    norm = sum(norms.values())
    if norm == 0:
        return math.inf if error else 0
    return math.sqrt(error / norm)


def errors_of(program: Program, dump: Dump, folder: Path) -> dict[str, float]:
    """Owes nothing to distop's reference: the exact results are the right program's in float64."""
    exact = launch(program.run, dump, EXACT, program.switches)
    return {name: relative_error(name, submitted(dump, folder), exact) for name in exact[0]}


def run_batch(distop: Path, programs: list[Program], setting: Setting, folder: Path) -> list[Trial]:
    """One call of distop dumps the scenarios, and one judges all trials."""
    names = {program.scenario: program.name for program in reversed(programs)}
    common = {"dtype": setting.dtype, "seed": setting.seed}
    cases = {name: {**scenario.case(setting.size), **common} for scenario, name in names.items()}
    dumps = dump_cases(distop, cases, folder)
    planned = [(program, fault) for program in programs for fault in (None, *program.faults)]
    places = [folder / "trials" / f"trial{index}" for index in range(len(planned))]
    for (program, fault), place in zip(planned, places, strict=True):
        dump = dumps[names[program.scenario]]
        submit(dump, results_of(program, fault, dump), place)
    reports = check(distop, folder / "trials")
    trials = []
    for (program, fault), place in zip(planned, places, strict=True):
        report = reports[place.name]
        missed = fault is not None and report["status"] == "passed"
        errors = errors_of(program, dumps[names[program.scenario]], place) if missed else {}
        trials.append(Trial(program, fault, setting, report, errors))
    return trials


def batches(programs: list[Program], size: str) -> list[list[Program]]:
    """Realistic scenarios go one at a time, since all together would fill gigabytes of disk."""
    if size == "small":
        return [programs]
    by_scenario: dict[Scenario, list[Program]] = {}
    for program in programs:
        by_scenario.setdefault(program.scenario, []).append(program)
    return list(by_scenario.values())


def run_trials(distop: Path, programs: list[Program], setting: Setting) -> Iterator[Trial]:
    for batch in batches(programs, setting.size):
        with tempfile.TemporaryDirectory(prefix="mutations-") as folder:
            trials = run_batch(distop, batch, setting, Path(folder))
        yield from trials
