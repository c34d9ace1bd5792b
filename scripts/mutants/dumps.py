"""Runs distop, reads its dumps, and writes results for it to judge."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .arithmetic import Array

Json = dict[str, Any]
Tensors = dict[str, Array]


@dataclass(frozen=True)
class Dump:
    folder: Path
    report: Json

    def read(self, tensor: str, rank: int) -> Array:
        block: Array = np.load(self.folder / f"{tensor}.rank{rank}.npy")
        return block

    def layout(self, tensor: str) -> Json:
        """A gradient is held as its tensor is."""
        layouts: dict[str, Json] = self.report["tensors"]
        return layouts[tensor if tensor in layouts else tensor.removeprefix("d")]

    def own_results(self) -> list[Tensors]:
        """What distop itself computed of y and the inputs' gradients, rank by rank."""
        gradients = [f"d{name}" for name in self.report["scenario"]["inputs"]]
        names = [name for name in ["y", *gradients] if (self.folder / f"{name}.rank0.npy").exists()]
        ranks = range(self.report["world_size"])
        return [{name: self.read(name, rank) for name in names} for rank in ranks]


def run_distop(distop: Path, *arguments: str | Path) -> dict[str, Json]:
    """The cases' reports by name. A refusal ends the run, lest it count as a catch."""
    command = [str(word) for word in (distop, *arguments, "--threads", "1", "--json", "-")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    try:
        cases = json.loads(done.stdout)["cases"]
    except json.JSONDecodeError:
        message = f"{' '.join(command)} exited with {done.returncode}: {done.stderr}"
        raise SystemExit(message) from None
    for case in cases:
        if case["status"] not in ("passed", "failed"):
            why = case.get("error") or case.get("reason")
            raise SystemExit(f"distop did not judge {case['name']}: {why}")
    return {case["name"]: case for case in cases}


def dump_cases(distop: Path, cases: dict[str, Json], folder: Path) -> dict[str, Dump]:
    """Where a case has an array for a `file`, the array is saved and its path put in."""

    def save(values: Array) -> str:
        path = folder / f"input{len(list(folder.glob('*.npy')))}.npy"
        np.save(path, values)
        return str(path)

    scenario = folder / "cases.json"
    named = [{**case, "name": name} for name, case in cases.items()]
    scenario.write_text(json.dumps(named, default=save))
    reports = run_distop(distop, "--scenario", scenario, "--dump", folder / "dumps")
    folders = {name: Path(reports[name]["dump"]) for name in cases}
    return {name: Dump(f, json.loads((f / "case.json").read_text())) for name, f in folders.items()}


def submit(dump: Dump, results: list[Tensors], folder: Path) -> None:
    """Makes `folder` a copy of the dump, named after the folder, that holds these results."""
    (folder / "results").mkdir(parents=True)
    for path in dump.folder.glob("*.npy"):
        (folder / path.name).hardlink_to(path)
    scenario = {**dump.report["scenario"], "name": folder.name}
    report = {**dump.report, "name": folder.name, "scenario": scenario}
    (folder / "case.json").write_text(json.dumps(report))
    on_disk = np.float16 if dump.report["dtype"] == "float16" else np.float32
    for rank, tensors in enumerate(results):
        for name, block in tensors.items():
            np.save(folder / "results" / f"{name}.rank{rank}.npy", block.astype(on_disk, order="C"))


def submitted(dump: Dump, folder: Path) -> Dump:
    """The results that `submit` left in `folder`."""
    return Dump(folder / "results", dump.report)


def check(distop: Path, folder: Path) -> dict[str, Json]:
    return run_distop(distop, "check", "--against", folder)


def by_tensor(report: Json, key: str) -> dict[str, float]:
    """One figure of each allclose check. float() also reads the string "inf"."""
    return {c["tensor"]: float(c[key]) for c in report["checks"] if c["kind"] == "allclose"}
