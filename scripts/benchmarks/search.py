"""Prints the figures of scripts/bench-search. Run it from the project's root."""

import itertools
import json
import subprocess
import sys
from dataclasses import dataclass

ROUNDS = 3
CLEARLY = 1.1  # two times that are closer than this may swap from run to run


@dataclass
class Partition:
    label: str
    estimate_ms: float
    measured_ms: float


def timed_searches(processes: int) -> dict[str, list[Partition]]:
    """In the search's order, each with the best of its rounds."""
    command = ["scripts/mpirun", "-np", str(processes), "build/bin/distop"]
    command += ["scripts/benchmarks/search.json", "--search", str(processes), "--bench"]
    command += ["--backend", "cpu", "--threads", "1", "--brief", "--quiet", "--json", "-"]
    rounds = [json.loads(subprocess.check_output(command))["cases"] for _ in range(ROUNDS)]
    searches: dict[str, list[Partition]] = {}
    for runs in zip(*rounds, strict=True):
        case = runs[0]
        label = case["name"].rpartition("=")[2][:-1]
        measured = min(run["timing"]["step_ms"] for run in runs)
        partition = Partition(label, case["estimate"]["step_ms"], measured)
        searches.setdefault(case["sweep"], []).append(partition)
    return searches


def main() -> None:
    in_order = clear = 0
    for name, found in timed_searches(int(sys.argv[1]) if sys.argv[1:] else 2).items():
        pairs = [(a.measured_ms, b.measured_ms) for a, b in itertools.combinations(found, 2)]
        orders = [a < b for a, b in pairs if max(a, b) > CLEARLY * min(a, b)]
        in_order += sum(orders)
        clear += len(orders)
        loss = found[0].measured_ms / min(each.measured_ms for each in found)
        print(f"{name}: the first takes {loss:.2f} times the fastest's time")
        for each in found:
            times = f"estimated {each.estimate_ms:7.1f} ms, measured {each.measured_ms:7.1f} ms"
            print(f"  {each.label:<12} {times}")
    print(f"{in_order} of the {clear} pairs that differ by over 10% are in the measured order")


if __name__ == "__main__":
    main()
