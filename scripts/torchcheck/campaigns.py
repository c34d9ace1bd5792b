"""The comparisons that crosscheck.py runs, a batch of cases at a time."""

import json
import random
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from . import results
from .dump import Dump
from .judge import Judge
from .layout import Json
from .ops import DomainError
from .program import Program
from .tool import Distop, complaint

_BATCH = 100
FAILURES = ("wrong", "false alarms", "missed", "not judged")


class Tally:
    def __init__(self) -> None:
        self.groups: dict[str, Counter[str]] = {}

    def add(self, group: str, outcome: str, case: Json | None = None, why: str = "") -> None:
        self.groups.setdefault(group, Counter())[outcome] += 1
        if case is not None:
            print(f"{group}, {outcome}: {why}\n  {json.dumps(case)}", flush=True)

    def finish(self) -> int:
        """Prints the counts and returns the exit status."""
        for group, counts in sorted(self.groups.items()):
            shown = {"cases": 0, **counts, **{outcome: counts[outcome] for outcome in FAILURES}}
            print(f"{group}: " + ", ".join(f"{n} {outcome}" for outcome, n in shown.items()))
        failed = any(counts[f] for counts in self.groups.values() for f in FAILURES)
        return int(failed or not self.groups)


def batches(cases: list[Json]) -> Iterator[tuple[Path, Path]]:
    """A scenario file and a dump folder per batch; both are gone once the next is asked for."""
    for first in range(0, len(cases), _BATCH):
        with tempfile.TemporaryDirectory(prefix="crosscheck-") as folder:
            scenario = Path(folder, "cases.json")
            scenario.write_text(json.dumps(cases[first : first + _BATCH]))
            yield scenario, Path(folder, "dump")


def _corrupt(dump: Dump, rng: random.Random) -> bool:
    """Moves one element of one rank's result by more than the largest that any rank holds."""
    program = Program(dump)
    names = [*program.outputs, *(f"d{name}" for name in program.inputs_with_gradient())]
    rng.shuffle(names)
    for name in names:
        files = {path: np.load(path) for path in sorted(dump.folder.glob(f"{name}.rank*.npy"))}
        blocks = [(path, data) for path, data in files.items() if data.size]
        if blocks and blocks[0][1].dtype == bool:
            path, data = rng.choice(blocks)
            data.flat[rng.randrange(data.size)] ^= True
            np.save(path, data)
            return True
        if blocks and all(np.isfinite(data).all() for _, data in blocks):
            path, data = rng.choice(blocks)
            index = tuple(rng.randrange(n) for n in data.shape)
            data[index] += 2 * max(np.abs(other).max() for _, other in blocks) + 1
            np.save(path, data)
            return True
    return False


def recompute(
    distop: Distop, scenario: Path, folder: Path, tally: Tally, corrupt: random.Random | None
) -> None:
    """Judges distop's results by PyTorch's."""
    for report in distop.dump(scenario, folder):
        if report["status"] == "skipped" or ("error" in report and report["status"] == "passed"):
            tally.add("distop", "skipped")
            continue
        tally.add("distop", "cases")
        if "error" in report:
            tally.add("distop", "false alarms", {"name": report["name"]}, complaint(report))
            continue
        dump = Dump(Path(report["dump"]))
        if corrupt and _corrupt(dump, corrupt):
            tally.add("distop", "corrupted")
        try:
            faults = Judge(dump).run()
        except DomainError:
            tally.add("distop", "beyond PyTorch")
            faults = []
        except (RuntimeError, ValueError, IndexError, OSError) as error:
            tally.add("distop", "not judged", dump.scenario, repr(error))
            continue
        if faults:
            tally.add("distop", "wrong", dump.scenario, "; ".join(faults[:3]))
        elif report["status"] != "passed":
            tally.add("distop", "false alarms", dump.scenario, complaint(report))


def against(distop: Distop, scenario: Path, folder: Path, tally: Tally, rng: random.Random) -> None:
    """Has `distop check` judge PyTorch's results: as they are, then with one element off."""
    cases: dict[str, tuple[str, Json, list[results.Written]]] = {}
    for report in distop.dump(scenario, folder):
        group = f"{report.get('dtype')} {'chains' if report.get('op') == 'steps' else 'one op'}"
        if "error" in report or "dump" not in report:
            tally.add(group, "invalid")
            continue
        dump = Dump(Path(report["dump"]))
        try:
            computed = results.compute(dump)
        except (RuntimeError, ValueError):
            tally.add(group, "beyond PyTorch")
            continue
        cases[report["name"]] = group, dump.scenario, results.write(dump, computed)

    spoiled = {}
    for report in distop.check(scenario, folder):
        if report["name"] not in cases:
            continue
        group, case, written = cases[report["name"]]
        tally.add(group, "cases")
        if report["status"] != "passed":
            tally.add(group, "false alarms", case, complaint(report))
        elif written:
            target = rng.choice(written)
            spoiled[report["name"]] = target, results.spoil(target, rng)

    for report in distop.check(scenario, folder) if spoiled else []:
        if report["name"] in spoiled:
            group, case, _ = cases[report["name"]]
            target, index = spoiled[report["name"]]
            if results.located(report, target, index):
                tally.add(group, "located")
            elif results.is_below_resolution(report, target):
                tally.add(group, "below the resolution")
            else:
                why = f"{target.path.name} at {index}, rms {target.rms:.3g}: {complaint(report)}"
                tally.add(group, "missed", case, why)
