#!/usr/bin/env python3
"""Runs `distop test` on the twins of tests/subjects/twins, for several seeds.

Each wrong twin must fail and shrink to a case that can be checked by hand, and each right twin must
pass.
"""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from math import prod
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
MOST_ELEMENTS = 12  # of any tensor; up to there a failure prints its data
Case = dict[str, Any]


def run(distop: str, seed: int, flags: list[str]) -> list[Case]:
    command = [distop, "test", ".", "--seed", str(seed), "--json", "-", *flags]
    done = subprocess.run(command, cwd=ROOT / "tests/subjects/twins", capture_output=True)
    report = json.loads(done.stdout or "{}")
    if not (report.get("complete") and report["cases"]):
        sys.exit(done.stderr.decode())
    cases: list[Case] = report["cases"]
    return cases


def elements_of(case: Case) -> int:
    return max((prod(tensor["shape"]) for tensor in case.get("tensors", {}).values()), default=0)


def is_as_expected(case: Case) -> bool:
    if case["name"].endswith("_right"):
        return case["status"] == "passed" and not case["inconclusive"]
    return case["status"] == "failed" and 0 < elements_of(case) <= MOST_ELEMENTS


def summary_of(cases: list[Case]) -> str:
    """The worst over the seeds."""
    if cases[0]["name"].endswith("_right"):
        judged = min(case["judged"] for case in cases)
        share = max(case.get("share", 0) for case in cases)
        return f"{judged} cases judged, {share:.0%} of the tolerance"
    tried = max(case["tried"] for case in cases)
    return f"failed by case {tried}, shrunk to {max(map(elements_of, cases))} elements"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to distop test.")
    parser.add_argument("--distop", default=str(ROOT / "build/bin/distop"))
    parser.add_argument("--seeds", type=int, default=10)
    arguments, flags = parser.parse_known_args()
    by_name: dict[str, list[Case]] = defaultdict(list)
    surprises = 0
    for seed in range(arguments.seeds):
        for case in run(str(Path(arguments.distop).resolve()), seed, flags):
            by_name[case["name"]].append(case)
            if not is_as_expected(case):
                surprises += 1
                print(f"seed {seed}: {case['name']}: {case['status']}", flush=True)
                print(" ", case.get("error") or case.get("repro") or case.get("why_inconclusive"))
    for name, cases in by_name.items():
        print(f"{name:56}{summary_of(cases)}")
    print(f"{len(by_name)} twins, {arguments.seeds} seeds, {surprises} not as expected")
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
