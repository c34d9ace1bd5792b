"""What a trial shows about `distop check`, and how that is printed."""

from collections import Counter
from enum import Enum

from .dumps import by_tensor
from .trials import Trial


class Verdict(Enum):
    PASSED = "passed"
    FALSE_ALARM = "FALSE ALARM"
    CAUGHT = "caught"
    MISSED_BELOW = "missed below the resolution"
    MISSED_ABOVE = "MISSED ABOVE THE RESOLUTION"
    # Below the resolution, which is then too coarse.
    MISSED_REQUIRED = "MISSED BUT MUST BE CAUGHT"


EXPECTED = (Verdict.PASSED, Verdict.CAUGHT)
ACCEPTABLE = (*EXPECTED, Verdict.MISSED_BELOW)


def verdict_of(trial: Trial) -> Verdict:
    passed = trial.report["status"] == "passed"
    if trial.fault is None:
        return Verdict.PASSED if passed else Verdict.FALSE_ALARM
    if not passed:
        return Verdict.CAUGHT
    resolutions = by_tensor(trial.report, "resolution")
    if any(error > resolutions[name] for name, error in trial.errors.items()):
        return Verdict.MISSED_ABOVE
    return Verdict.MISSED_REQUIRED if trial.fault.must_be_caught else Verdict.MISSED_BELOW


def largest(trial: Trial, key: str) -> tuple[float, str]:
    """The figure of the worst tensor, and that tensor."""
    return max((value, name) for name, value in by_tensor(trial.report, key).items())


def title(trial: Trial) -> str:
    fault = f": {trial.fault.name}" if trial.fault else ""
    setting = trial.setting
    return f"{trial.program.name}{fault} [{setting.dtype}, {setting.size}, seed {setting.seed}]"


def describe(trial: Trial) -> str:
    share, fullest = largest(trial, "share")
    resolution, coarsest = largest(trial, "resolution")
    facts = [f"share {share:.3g} ({fullest})", f"resolution {resolution:.2g} ({coarsest})"]
    if trial.errors:
        resolutions = by_tensor(trial.report, "resolution")
        pairs = [f"{name} {e:.2g}/{resolutions[name]:.2g}" for name, e in trial.errors.items()]
        facts.append(f"error/resolution {', '.join(pairs)}")
    if trial.report["inconclusive"]:
        facts.append(f"inconclusive {', '.join(trial.report['inconclusive'])}")
    facts += trial.report["diagnosis"]
    return f"{verdict_of(trial).value:<11}  {title(trial)}  {'; '.join(facts)}"


def summary(dtype: str, trials: list[Trial]) -> str:
    counts = Counter(map(verdict_of, trials))
    right = [trial for trial in trials if trial.fault is None]
    fullest = max(right, key=lambda trial: largest(trial, "share"))
    share, tensor = largest(fullest, "share")
    diagnosed = [t for t in trials if verdict_of(t) is Verdict.CAUGHT and t.report["diagnosis"]]
    below = counts[Verdict.MISSED_BELOW] + counts[Verdict.MISSED_REQUIRED]
    return (
        f"{dtype}: {len(right)} right trials, {counts[Verdict.FALSE_ALARM]} false alarms\n"
        f"  largest share {share:.3g}, by {tensor} of {title(fullest)}\n"
        f"  {len(trials) - len(right)} fault trials, {counts[Verdict.CAUGHT]} caught"
        f" ({len(diagnosed)} with a diagnosis), {below} missed below the resolution"
        f" ({counts[Verdict.MISSED_REQUIRED]} that must be caught),"
        f" {counts[Verdict.MISSED_ABOVE]} missed above it"
    )
