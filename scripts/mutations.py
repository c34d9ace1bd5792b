#!/usr/bin/env python3
"""Test `distop check` with right and faulty sharded programs. Needs numpy.

A right program that fails is a false alarm, and a fault that passes is a miss. A miss is acceptable
only if each tensor's error is within the resolution that distop reports for it, and the fault is
not one that must always be caught. The exit status is 1 after a false alarm or any other miss.
"""

import argparse
import sys
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path

from mutants import resolution, verdicts
from mutants.arithmetic import DTYPES
from mutants.catalogue import SIZES
from mutants.programs import PROGRAMS
from mutants.trials import Setting, Trial, run_trials


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--distop", type=Path, default=Path("build/bin/distop"), help="the binary (%(default)s)")
    add("--seeds", type=int, default=5, metavar="N", help="how many, from 0 (%(default)s)")
    add("--quick", action="store_true", help="the small sizes, and one seed")
    add("--only", default="*", metavar="GLOB", help="only programs whose names match")
    add("--dtype", action="append", choices=DTYPES, help="only this dtype; repeatable")
    add("--size", choices=SIZES, help="only this size")
    add("--verbose", action="store_true", help="a line for every trial")
    add("--resolution", action="store_true", help="only print the resolution by op and dtype")
    arguments = parser.parse_args()
    if not arguments.distop.is_file():
        parser.error(f"{arguments.distop} does not exist: build it, or pass --distop")
    if arguments.quick:
        arguments.size = "small"
        arguments.seeds = 1
    return arguments


def judge(distop: Path, dtypes: list[str], arguments: argparse.Namespace) -> list[Trial]:
    programs = [program for program in PROGRAMS if fnmatchcase(program.name, arguments.only)]
    if not programs:
        names = "\n".join(program.name for program in PROGRAMS)
        raise SystemExit(f"No program matches {arguments.only}. There are:\n{names}")
    sizes = [arguments.size] if arguments.size else SIZES
    trials = []
    for size, seed, dtype in product(sizes, range(arguments.seeds), dtypes):
        for trial in run_trials(distop, programs, Setting(size, dtype, seed)):
            if arguments.verbose or verdicts.verdict_of(trial) not in verdicts.EXPECTED:
                print(verdicts.describe(trial), flush=True)
            trials.append(trial)
    return trials


def main() -> int:
    arguments = parse_arguments()
    distop = arguments.distop.resolve()
    dtypes = [dtype for dtype in DTYPES if dtype in (arguments.dtype or DTYPES)]
    if arguments.resolution:
        for line in resolution.table(distop, dtypes):
            print(line, flush=True)
        return 0
    trials = judge(distop, dtypes, arguments)
    if not trials:
        raise SystemExit("Nothing was judged.")
    for dtype in dtypes:
        print(verdicts.summary(dtype, [trial for trial in trials if trial.setting.dtype == dtype]))
    return 0 if all(verdicts.verdict_of(trial) in verdicts.ACCEPTABLE for trial in trials) else 1


if __name__ == "__main__":
    sys.exit(main())
