"""Prints the figures of scripts/bench-checks. Run it from the project's root."""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPEATS = 5


@dataclass
class Run:
    seconds: float  # from the launcher's start to its end
    peak_bytes: int  # of the largest process
    report: dict[str, Any]


def run(processes: int, *flags: str, threads: int = 1) -> Run:
    launcher = ["scripts/mpirun", "-np", str(processes)] if processes > 1 else []
    options = ["--backend", "cpu", "--threads", str(threads), "--brief", "--quiet", "--json", "-"]
    command = [*launcher, "build/bin/distop", *flags, *options]
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        output = child.stdout.read() if child.stdout else b""
        _, status, usage = os.wait4(child.pid, 0)
    seconds = time.monotonic() - start
    if status != 0:
        raise SystemExit(f"failed: {' '.join(command)}")
    return Run(seconds, usage.ru_maxrss * 1024, json.loads(output))


def workload(name: str, *settings: str) -> list[str]:
    sets = [word for setting in settings for word in ("--set", setting)]
    return ["--scenario", "scripts/benchmarks/workloads.json", "--case", name, *sets]


def step_seconds(processes: int, flags: list[str], threads: int = 1) -> float:
    report = run(processes, *flags, "--bench", threads=threads).report
    return float(report["cases"][0]["timing"]["step_ms"]) / 1000


def show_checked_run(name: str, step: float, unit: str) -> None:
    whole = statistics.median(run(2, *workload(name)).seconds for _ in range(REPEATS))
    print(f"{name}, checked: {whole:.2f} s, {whole / step:.1f} {unit} of {1000 * step:.1f} ms")


def show_sweep(processes: int, jobs: int) -> None:
    flags = ["--scenario", "scenarios/regression", "--jobs", str(jobs)]
    runs = [run(processes, *flags) for _ in range(REPEATS)]
    rates = sorted(each.report["summary"]["passed"] / each.seconds for each in runs)
    print(
        f"small cases, {processes} processes, --jobs {jobs}: "
        f"{statistics.median(rates):.0f} a second (at least {rates[0]:.0f})"
    )


def show_checked_layers() -> None:
    file = Path("scripts/benchmarks/layers.json")
    for case in json.loads(file.read_text())["cases"]:
        flags = ["--scenario", str(file), "--case", case["name"]]
        times = sorted(run(2, *flags).seconds for _ in range(REPEATS))
        print(
            f"{case['name']}, checked: {statistics.median(times):.2f} s (at most {times[-1]:.2f})"
        )


def show_growth(name: str, small: list[int], large: list[int]) -> None:
    times = [step_seconds(2, workload(name, f"inputs.x.shape={shape}")) for shape in (small, large)]
    print(f"{name}, 10 times the elements: {times[1] / times[0]:.1f} times the time")


def show_memory(title: str, flags: list[str], block_bytes: int) -> None:
    done = run(2, *flags)
    print(f"{title}: {done.seconds:.0f} s, {done.peak_bytes / block_bytes:.2f} times its blocks")


def show_attention() -> None:
    cut = ["--shape", "1,2,16384,64", "--partition", "1,1,2,1", "--set", "inputs.q.split=zigzag"]
    done = run(2, "--op", "attention", "--set", "params.causal=true", *cut)
    print(f"attention on 16,384 tokens: {done.seconds:.0f} s, {done.peak_bytes / 1e6:.0f} MB")


def main() -> None:
    for processes, jobs in ((2, 1), (2, 2), (1, 2)):
        show_sweep(processes, jobs)
    show_checked_layers()
    if "--quick" in sys.argv:
        return

    whole_conv = workload("conv2d", "inputs.x.partition=[1,1,1,1]")
    pairs = [[step_seconds(1, whole_conv, threads) for threads in (1, 2)] for _ in range(REPEATS)]
    conv = statistics.median(one for one, _ in pairs)
    show_checked_run("conv2d", conv, "undivided steps")
    show_checked_run("linear", step_seconds(1, workload("linear", "mesh=[1]")), "undivided steps")
    show_checked_run("repartition_large", step_seconds(2, workload("repartition_large")), "steps")

    gains = sorted(one / two for one, two in pairs)
    spread = f"{gains[0]:.2f} to {gains[-1]:.2f}"
    print(f"conv2d, 2 threads: {statistics.median(gains):.2f} times as fast ({spread})")
    show_growth("max_pool", [4, 64, 256, 256], [40, 64, 256, 256])
    show_growth("repartition_large", [4096, 4096], [40960, 4096])

    # A process holds half of each of x, y, dx and dy.
    moved = workload("repartition_large", "inputs.x.shape=[22360,22360]")
    show_memory("repartition of 2 GB", moved, 2 * 4 * 22360**2)
    convolved = workload("conv2d", "inputs.x.shape=[256,64,128,128]")
    show_memory("conv2d of 1 GB", convolved, 2 * 4 * 256 * 64 * 128**2)
    show_attention()


if __name__ == "__main__":
    main()
