"""One case's dump folder: its report, its scenario and its tensors."""

import json
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from .layout import Block, Json, Layout, stated_layout

WHOLE = -1  # stands for a rank where a tensor is one value and not rank-wise
Key = tuple[str, int]


def combine(summands: Tensor, reduce: str) -> Tensor:
    how = {"avg": "mean", "max": "amax", "min": "amin"}.get(reduce, reduce)
    return getattr(torch, how)(summands, 0)


class Dump:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.report: Json = json.loads((folder / "case.json").read_text())
        self.scenario: Json = self.report["scenario"]
        self.tensors: dict[str, Json] = self.report["tensors"]
        self.backward: bool = self.scenario.get("backward", True)
        self._loaded: dict[Path, Tensor] = {}

    def stated(self, name: str) -> Json:
        """What the scenario says about a tensor."""
        groups = (self.scenario.get(group, {}) for group in ("inputs", "tensors", "outputs"))
        return {key: value for group in groups for key, value in group.get(name, {}).items()}

    def dtype(self, name: str, gradient: bool = False) -> torch.dtype:
        entry = self.tensors[name]
        dtype: torch.dtype = getattr(
            torch, (entry.get("grad", entry) if gradient else entry)["dtype"]
        )
        return dtype

    def layout(self, name: str, gradient: bool = False) -> Layout | None:
        stated = self.stated(name).get("grad", {}) if gradient else self.stated(name)
        return stated_layout(stated, self.scenario, len(self.tensors[name]["shape"]))

    def entry(self, name: str, gradient: bool = False) -> Json:
        """The report's entry for a tensor, or the like of it for its gradient."""
        entry = self.tensors[name]
        if not gradient or entry.get("rankwise"):
            return entry
        complete = [{**block, "part": 0} for block in entry["blocks"]]
        default: Json = {"shape": entry["shape"], "blocks": complete}
        return dict(entry.get("grad", default))

    def keys(self, name: str) -> list[Key]:
        entry = self.tensors[name]
        if entry.get("rankwise"):
            return [(name, block["rank"]) for block in entry["blocks"]]
        return [(name, WHOLE)]

    def path(self, key: Key, gradient: bool = False) -> Path:
        name, rank = key
        suffix = "" if rank == WHOLE else f".rank{rank}"
        return self.folder / f"{'d' * gradient}{name}{suffix}.npy"

    def has_gradient(self, name: str) -> bool:
        rank = self.entry(name, gradient=True)["blocks"][0]["rank"]
        return self.path((name, rank), gradient=True).exists()

    def load(self, key: Key, gradient: bool = False) -> Tensor:
        path = self.path(key, gradient)
        if path not in self._loaded:
            self._loaded[path] = torch.from_numpy(np.load(path).astype(np.float64))
        return self._loaded[path]

    def summands(self, key: Key, gradient: bool = False, replica: int = 0) -> Tensor:
        """The ranks' blocks put together, one whole tensor per summand, stacked.

        Where a block has several holders, `replica` picks among them, wrapping around.
        """
        name, rank = key
        if rank != WHOLE:
            return self.load(key, gradient)[None]
        entry = self.entry(name, gradient)
        holders = self._holders(entry)
        parts = sorted({part for part, _ in holders})
        stack = torch.full([len(parts), *entry["shape"]], torch.nan, dtype=torch.float64)
        for (part, held), ranks in holders.items():
            holder = ranks[replica % len(ranks)]
            block = self.load((name, holder), gradient)
            if block.shape != held.shape:
                raise ValueError(f"{self.path((name, holder), gradient).name} is not {held.shape}")
            stack[(parts.index(part), *held.selector)] = block
        return stack

    def replicas(self, key: Key, gradient: bool = False) -> int:
        if key[1] != WHOLE:
            return 1
        return max(map(len, self._holders(self.entry(key[0], gradient)).values()))

    @staticmethod
    def _holders(entry: Json) -> dict[tuple[int, Block], list[int]]:
        holders: dict[tuple[int, Block], list[int]] = {}
        for block in entry["blocks"]:
            holders.setdefault((block["part"], Block.of(block)), []).append(block["rank"])
        return holders
