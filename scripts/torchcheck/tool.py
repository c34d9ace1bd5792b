"""Runs the distop binary."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .layout import Json


@dataclass(frozen=True)
class Distop:
    binary: Path
    processes: int = 1

    def _json(self, arguments: list[str], launcher: tuple[str, ...] = ()) -> list[Json]:
        command = [*launcher, str(self.binary), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        try:
            document = json.loads(done.stdout)
        except json.JSONDecodeError:
            message = f"{' '.join(command)} exited with {done.returncode}: {done.stderr}"
            raise SystemExit(message) from None
        return list(document["cases"] if isinstance(document, dict) else document)

    def fuzz(self, count: int, seed: int, op: str | None = None) -> list[Json]:
        only = ["--op", op] if op else []
        cases = self._json(["fuzz", "--list", "--cases", str(count), "--seed", str(seed), *only])
        return [{**case, "name": f"{op} {case['name']}"} for case in cases] if op else cases

    def with_pieces(self, cases: list[Json]) -> list[Json]:
        """Those in which some block is not one box."""
        with tempfile.NamedTemporaryFile("w", suffix=".json") as scenario:
            json.dump(cases, scenario)
            scenario.flush()
            plans = self._report(["plan", "--scenario", scenario.name])
        return [c for c, plan in zip(cases, plans, strict=True) if '"pieces"' in json.dumps(plan)]

    def dump(self, scenario: Path, folder: Path) -> list[Json]:
        launcher = ("mpirun", "--oversubscribe", "-np", str(self.processes))
        arguments = ["--scenario", str(scenario), "--dump", str(folder)]
        return self._report(arguments, launcher if self.processes > 1 else ())

    def check(self, scenario: Path, folder: Path) -> list[Json]:
        return self._report(["check", "--scenario", str(scenario), "--against", str(folder)])

    def _report(self, arguments: list[str], launcher: tuple[str, ...] = ()) -> list[Json]:
        return self._json([*arguments, "--threads", "1", "--json", "-"], launcher)


def complaint(report: Json) -> str:
    """Why distop did not pass a case."""
    failed = [check for check in report.get("checks", []) if not check["passed"]]
    return json.dumps(report.get("error") or failed[:2])
