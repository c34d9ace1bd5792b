#!/usr/bin/env python3
"""Check distop against PyTorch on random cases. Needs torch and numpy.

By default PyTorch recomputes every rank's outputs and gradients in float64 from distop's dumps.
A case is "wrong" if they disagree, and a "false alarm" if they agree but distop does not pass it.

With --against the roles turn: `distop check` judges PyTorch's own float32 and bfloat16 results,
and must then locate one float32 element that is off by 0.1% of its tensor's rms, unless
that is below the resolution which it reports.
"""

import argparse
import random
import sys
import tempfile
import warnings
from pathlib import Path

import torch
from torchcheck import campaigns
from torchcheck.layout import Json
from torchcheck.tool import Distop


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--distop", type=Path, default=Path("build/bin/distop"), help="the binary (%(default)s)")
    add("--cases", type=int, default=1000, help="how many, shared among the ops (%(default)s)")
    add("--seed", type=int, default=0)
    add("--op", action="append", help="only this op; repeatable")
    add("--pieces", action="store_true", help="only cases in which some block is not one box")
    add("--processes", type=int, default=1, help="above 1, distop runs under mpirun")
    add("--scenario", type=Path, help="these cases in place of random ones; no aliases")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--against", action="store_true", help="have `distop check` judge PyTorch's results")
    mode("--corrupt", action="store_true", help="damage one result per case, to see this fail")
    arguments = parser.parse_args()
    if not arguments.distop.is_file():
        parser.error(f"{arguments.distop} does not exist: build it, or pass --distop")
    return arguments


def random_cases(distop: Distop, arguments: argparse.Namespace) -> list[Json]:
    ops = arguments.op or [None]
    each = -(-arguments.cases // len(ops))
    cases = []
    for op in ops:
        # About one case in ten has pieces.
        drawn = distop.fuzz(each * (14 if arguments.pieces else 1), arguments.seed, op)
        cases += (distop.with_pieces(drawn) if arguments.pieces else drawn)[:each]
    if arguments.against:
        return [{**case, "dtype": dtype} for dtype in ("float32", "bfloat16") for case in cases]
    return cases


def main() -> int:
    arguments = parse_arguments()
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", message="reduction: 'mean' divides")
    warnings.filterwarnings("ignore", message=r"var\(\): degrees of freedom")
    distop = Distop(arguments.distop.resolve(), arguments.processes)
    tally = campaigns.Tally()
    rng = random.Random(arguments.seed)

    def run(scenario: Path, folder: Path) -> None:
        if arguments.against:
            campaigns.against(distop, scenario, folder, tally, rng)
        else:
            campaigns.recompute(distop, scenario, folder, tally, rng if arguments.corrupt else None)

    if arguments.scenario:
        with tempfile.TemporaryDirectory(prefix="crosscheck-") as folder:
            run(arguments.scenario, Path(folder))
    else:
        for batch in campaigns.batches(random_cases(distop, arguments)):
            run(*batch)
    return tally.finish()


if __name__ == "__main__":
    sys.exit(main())
