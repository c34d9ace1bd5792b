"""Prints the figures of scripts/bench-test. It takes a Python that has the frameworks."""

import json
import statistics
import subprocess
import sys
import time

REPEATS = 3
SUBJECTS = {
    "torch": "test_torch.py::missing_sum_right",
    "torch, with a named op": "test_torch.py::missing_gradient_sum_right",
    "mpi4py": "test_mpi.py::adjoint_of_broadcast_right",
    "dtensor": "test_dtensor.py::unstated_partial_gradient_right",
    "jax": "test_jax.py::mean_for_sum_right",
}
TWO_RANKS = {"mpi4py": "dp=2", "dtensor": "dp=2", "jax": "dp=1,tp=2"}


def seconds_for(subject: str, cases: int, *flags: str) -> float:
    command = ["build/bin/distop", "test", f"tests/subjects/twins/{subject}", *flags]
    command += ["--python", sys.argv[1], "--cases", str(cases), "--json", "-"]
    start = time.monotonic()
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert report["cases"][0]["tried"] == cases
    return time.monotonic() - start


def main() -> None:
    for title, subject in SUBJECTS.items():
        two_ranks = ["--sizes", TWO_RANKS.get(title, "tp=2")]
        verdicts = [seconds_for(subject, 100) for _ in range(REPEATS)]
        more = 50 if title == "jax" else 1000
        rates = [
            more
            / (seconds_for(subject, more + 1, *two_ranks) - seconds_for(subject, 1, *two_ranks))
            for _ in range(REPEATS)
        ]
        print(
            f"{title}: a verdict in {statistics.median(verdicts):.1f} s "
            f"(at worst {max(verdicts):.1f}); {statistics.median(rates):.0f} cases a second "
            f"on 2 ranks (at worst {min(rates):.0f})"
        )


if __name__ == "__main__":
    main()
