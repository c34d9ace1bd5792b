"""Prints distop's step times, from its report on stdin, beside the peer's, given as JSON."""

import json
import statistics
import sys


def main() -> int:
    peer = json.loads(sys.argv[1])
    cases = json.load(sys.stdin)["cases"]
    ratios = []
    print(f"{'case':<18} {'PyTorch ms':>11} {'distop ms':>10} {'faster by':>10}  checks")
    for case in cases:
        name, ours = case["name"], case["timing"]["step_ms"]
        ratios.append(peer[name] / ours)
        print(f"{name:<18} {peer[name]:>11.4g} {ours:>10.4g} {ratios[-1]:>9.2f}x  {case['status']}")
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x")
    return int(any(case["status"] != "passed" for case in cases))


if __name__ == "__main__":
    sys.exit(main())
