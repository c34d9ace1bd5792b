"""Prints distop's step times beside the peer's. Each round gives two lines of JSON on stdin: the
peer's times, and distop's report."""

import json
import statistics
import sys


def spread(times: list[float]) -> str:
    return f"{min(times):.4g} to {max(times):.4g}"


def main() -> int:
    lines = [json.loads(line) for line in sys.stdin]
    peer, reports = lines[0::2], lines[1::2]
    if not reports or len(peer) != len(reports):
        return 1  # the launcher has said why
    ratios = []
    failed = False
    print(f"{'case':<22} {'PyTorch ms':>20} {'distop ms':>20} {'best to best':>13}  checks")
    for rounds in zip(*(report["cases"] for report in reports), strict=True):
        name = rounds[0]["name"]
        if any(case["status"] != "passed" for case in rounds):
            print(f"{name:<22} did not pass")
            failed = True
            continue
        theirs = [times[name] for times in peer]
        ours = [case["timing"]["step_ms"] for case in rounds]
        ratios.append(min(theirs) / min(ours))
        print(f"{name:<22} {spread(theirs):>20} {spread(ours):>20} {ratios[-1]:>12.2f}x  passed")
    if not failed:
        print(f"worst {min(ratios):.2f}x, geometric mean {statistics.geometric_mean(ratios):.2f}x")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
