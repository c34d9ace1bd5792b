"""What a subject's report says of a framework's function, and whether a script bears that out."""

import re
from collections import Counter
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

SILENT = ("allclose", "adjoint", "shape")
LOUD = ("raised", "hang")
REFUSED = ("refused", "refused_backward")


class Verdict(Enum):
    RIGHT = "right"
    WRONG = "wrong"
    BREAKS = "breaks"
    REFUSED = "refused"
    UNKNOWN = "unknown"


@dataclass
class Cell:
    family: str
    function: str
    verdict: Verdict
    ends: Counter[str]  # of its cases
    script: Path | None = None  # that confirms a failure

    def count(self, *ends: str) -> int:
        return sum(self.ends[end] for end in ends)

    def has_failed(self) -> bool:
        return self.verdict in (Verdict.WRONG, Verdict.BREAKS)


def verdict_of(case: dict[str, Any], ends: Counter[str]) -> Verdict:
    if any(ends[end] for end in SILENT):
        return Verdict.WRONG
    is_cut_short = any("end early" in warning for warning in case.get("warnings", []))
    if case["status"] == "error":
        is_cut_short = "no case was judged" not in case["error"]["message"]
    if is_cut_short or not ends:
        return Verdict.UNKNOWN
    if any(ends[end] for end in LOUD):
        return Verdict.BREAKS
    if not ends["passed"]:
        return Verdict.REFUSED
    return Verdict.UNKNOWN if case["inconclusive"] else Verdict.RIGHT


def cell_of(case: dict[str, Any]) -> Cell:
    ends: Counter[str] = Counter()
    for cut, counts in case.get("cuts", {}).items():
        # Where nothing is cut, only a failure says something.
        ends.update({e: n for e, n in counts.items() if cut != "none" or e in SILENT + LOUD})
    file, _, function = case["name"].partition("::")
    family = Path(file).stem.removeprefix("test_").replace("_", " ")
    return Cell(family, function, verdict_of(case, ends), ends)


def is_confirmed(cell: Cell, output: str) -> bool:
    """A script prints "FUNCTION, CASE: END (details)" for each case, on any of its ranks."""
    lines = re.findall(rf"\b{re.escape(cell.function)}, ([\w ]+): (\w+)", output)
    of_control = {end for case, end in lines if case == "control"}
    of_others = {end for case, end in lines if case != "control"}
    if of_control != {"right"}:
        return False
    if cell.verdict is Verdict.WRONG:
        return "wrong" in of_others
    return "raises" in of_others and len(of_others) > 1  # on all ranks it would be a refusal
