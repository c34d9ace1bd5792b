"""What ten times the ranks, steps, inputs or cases cost, and what a busy machine costs."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
MOST_GROWTH = 15
MOST_SLOWDOWN = 5  # of two processes
REPEATS = 3

Json = dict[str, Any]
Job = Callable[[int], Json]


def cut(shape: list[int], partition: list[int], **more: Any) -> Json:
    return {"shape": shape, "partition": partition, **more}


def collective(op: str, **params: Any) -> Job:
    return lambda n: {
        "op": op,
        "params": params,
        "inputs": {"x": {"local_shape": [2], "partition": [n]}},
    }


def groups(size: int) -> Job:
    return lambda n: {
        "op": "all_to_all",
        "params": {"over": [1]},
        "inputs": {"x": {"local_shape": [size], "partition": [n, size]}},
    }


def between_grids(n: int) -> Json:
    x = {"local_shape": [2], "partition": [n // 4, 4]}
    return {"op": "sum_reduce", "inputs": {"x": x}, "outputs": {"y": {"partition": [n // 4, 1]}}}


def along_ranks(op: str, **params: Any) -> Job:
    return lambda n: {"op": op, "params": params, "inputs": {"x": cut([1, 2, 4 * n], [1, 1, n])}}


def chain_of_weights(n: int) -> Json:
    weights = {f"w{i}": {"shape": [4], "fill": 1} for i in range(n)}
    steps = [
        {"op": "mul", "in": [f"t{i - 1}" if i else "x", f"w{i}"], "out": [f"t{i}"]}
        for i in range(n)
    ]
    return {"inputs": {"x": cut([4], [2]), **weights}, "steps": steps}


def steps_from_one_input(n: int) -> Json:
    steps = [{"op": "relu", "in": ["x"], "out": [f"t{i}"]} for i in range(n)]
    return {"inputs": {"x": cut([4], [2])}, "steps": steps}


def concat(n: int) -> Json:
    return {"op": "concat", "inputs": {f"x{i}": cut([2, 4], [2, 1]) for i in range(n)}}


def cases(n: int) -> Json:
    defaults = {"op": "relu", "inputs": {"x": {"values": list(range(200)), "partition": [2]}}}
    return {"defaults": defaults, "cases": [{"seed": i} for i in range(n)]}


def swept(n: int) -> Json:
    return {"op": "relu", "inputs": {"x": cut([4], [2])}, "sweep": {"seed": list(range(n))}}


CONV = along_ranks("conv", out_channels=2, kernel_size=3, padding=1)
# What grows, the command, the job, and its larger size.
JOBS: list[tuple[str, str, Job, int]] = [
    ("ranks of all_reduce", "run", collective("all_reduce"), 40000),
    ("ranks of all_reduce, max", "run", collective("all_reduce", reduce="max"), 40000),
    ("ranks of reduce_scatter", "run", collective("reduce_scatter"), 40000),
    ("ranks of all_to_all", "run", collective("all_to_all"), 4000),
    ("ranks of gather", "run", collective("gather"), 40000),
    ("ranks of scatter", "run", collective("scatter"), 40000),
    ("ranks of sum_reduce", "run", between_grids, 40000),
    ("ranks of conv", "run", CONV, 20000),
    ("ranks of halo_exchange", "run", along_ranks("halo_exchange", halo=1), 20000),
    ("ranks of softmax", "run", along_ranks("softmax", axis=2), 20000),
    ("groups of 16 in all_to_all", "run", groups(16), 1000),
    ("groups of 1,024 in all_to_all", "plan", groups(1024), 1000),
    ("steps, each with a weight", "run", chain_of_weights, 4000),
    ("steps, each with a weight", "plan", chain_of_weights, 4000),
    ("steps that read one input", "run", steps_from_one_input, 4000),
    ("inputs of concat", "run", concat, 10000),
    ("inputs of concat", "plan", concat, 10000),
    ("cases with defaults", "run", cases, 20000),
    ("cases of a sweep", "run", swept, 50000),
]


def measure(scenario: Json, command: str = "run", processes: int = 0) -> tuple[float, float]:
    """The median seconds and megabytes of some runs."""
    launcher = [str(ROOT / "scripts/mpirun"), "-np", str(processes)] if processes else []
    runs = []
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(scenario, file)
        file.flush()
        words = [*launcher, str(ROOT / "build/bin/distop"), command, "--scenario", file.name]
        words += ["--quiet", "--json", os.devnull]
        for _ in range(REPEATS):
            start = time.perf_counter()
            _, status, usage = os.wait4(os.posix_spawn(words[0], words, os.environ), 0)
            if status != 0:
                sys.exit(f"{' '.join(words)} failed")
            runs.append((time.perf_counter() - start, usage.ru_maxrss / 1024))
    seconds, megabytes = zip(*runs, strict=True)
    return statistics.median(seconds), statistics.median(megabytes)


def grows_linearly() -> bool:
    worst = 0.0
    print("| What grows | Command | To | Seconds | MB | Time, times | Memory, times |")
    for name, command, job, size in JOBS:
        small_seconds, small_megabytes = measure(job(size // 10), command)
        seconds, megabytes = measure(job(size), command)
        ratios = seconds / small_seconds, megabytes / small_megabytes
        worst = max(worst, *ratios)
        figures = f"{seconds:.2f} | {megabytes:.0f} | {ratios[0]:.1f} | {ratios[1]:.1f}"
        print(f"| {name} | {command} | {size:,} | {figures} |", flush=True)
    return worst <= MOST_GROWTH


@contextlib.contextmanager
def busy_loops(count: int) -> Iterator[None]:
    loops = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(count)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def bears_load() -> bool:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    # Or Open MPI would spread the processes over all cores again.
    if os.cpu_count() != 2:
        os.environ.update(
            OMPI_MCA_hwloc_base_binding_policy="none", PRTE_MCA_hwloc_default_binding_policy="none"
        )
    sweep = {**CONV(4), "sweep": {"seed": list(range(2000))}}
    slowdowns = {}
    print("| Processes | Quiet, seconds | Beside two busy loops | Times |")
    for processes in (1, 2, 4):
        quiet, _ = measure(sweep, processes=processes)
        with busy_loops(2):
            busy, _ = measure(sweep, processes=processes)
        slowdowns[processes] = busy / quiet
        print(f"| {processes} | {quiet:.2f} | {busy:.2f} | {busy / quiet:.1f} |", flush=True)
    return slowdowns[2] <= MOST_SLOWDOWN


def main() -> None:
    parts = {"growth": grows_linearly, "load": bears_load}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    failed = [name for name, part in parts.items() if only in (None, name) and not part()]
    if failed:
        sys.exit(f"beyond the bound: {', '.join(failed)}")


if __name__ == "__main__":
    main()
