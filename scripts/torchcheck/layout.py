"""Which rank holds which box, worked out from a scenario's own words."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Json = dict[str, Any]

MAX_DIMENSIONS = 8


@dataclass(frozen=True)
class Box:
    start: tuple[int, ...]
    shape: tuple[int, ...]

    @staticmethod
    def of(block: Json) -> "Box":
        return Box(tuple(block["start"]), tuple(block["shape"]))

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(slice(s, s + n) for s, n in zip(self.start, self.shape, strict=True))


def cut(length: int, parts: int, split: str = "balanced") -> list[int]:
    if split == "balanced":
        return [length // parts + (i < length % parts) for i in range(parts)]
    each = -(-length // parts)
    return [max(0, min(each, length - i * each)) for i in range(parts)]


def rank_grid(mesh: list[int], ranks: list[int] | Json | None) -> NDArray[np.int64]:
    if isinstance(ranks, list):
        return np.array(ranks, dtype=np.int64).reshape(mesh)
    first = ranks["start"] if ranks else 0
    return np.arange(first, first + math.prod(mesh), dtype=np.int64).reshape(mesh)


@dataclass(frozen=True)
class Layout:
    grid: NDArray[np.int64]
    axes: list[list[int]]  # per dimension, the mesh axes that cut it, outermost first
    partial: list[int]
    split: str
    sizes: list[list[int] | None]

    def span(self, rank: int, dim: int, length: int, anew: bool = False) -> tuple[int, int]:
        """The start and length of a rank's part; `anew` ignores stated sizes."""
        place = self._place(rank)
        sizes = self.sizes[dim]
        if sizes is not None and not anew:
            index = 0
            for axis in self.axes[dim]:
                index = index * self.grid.shape[axis] + place[axis]
            return sum(sizes[:index]), sizes[index]
        start = 0
        for axis in self.axes[dim]:
            parts = cut(length, self.grid.shape[axis], self.split)
            start, length = start + sum(parts[: place[axis]]), parts[place[axis]]
        return start, length

    def boxes(self, shape: list[int]) -> dict[int, Box]:
        result = {}
        for rank in self.grid.ravel().tolist():
            spans = [self.span(rank, dim, n) for dim, n in enumerate(shape)]
            result[rank] = Box(tuple(s for s, _ in spans), tuple(n for _, n in spans))
        return result

    def summand(self, rank: int) -> tuple[int, ...]:
        place = self._place(rank)
        return tuple(place[axis] for axis in self.partial)

    def _place(self, rank: int) -> list[int]:
        return [int(i) for i in np.argwhere(self.grid == rank)[0]]


def single_rank(ndim: int) -> Layout:
    return Layout(rank_grid([], None), [[] for _ in range(ndim)], [], "chunk", [None] * ndim)


def _cutting_axes(mapping: list[int | list[int]]) -> list[list[int]]:
    return [list(entry) if isinstance(entry, list) else [entry] * (entry >= 0) for entry in mapping]


def stated_layout(tensor: Json, scenario: Json, ndim: int) -> Layout | None:
    """The layout that a scenario gives a tensor, or None where it leaves that to distop."""
    sizes = tensor.get("sizes") or [None] * ndim
    if "partition" in tensor:
        grid = rank_grid(tensor["partition"], tensor.get("ranks"))
        return Layout(grid, [[d] for d in range(ndim)], [], tensor.get("split", "balanced"), sizes)
    if not {"mesh", "placements", "dims_mapping", "partial"} & tensor.keys():
        return None
    owner = tensor if "mesh" in tensor else scenario
    grid = rank_grid(owner["mesh"], tensor.get("ranks", owner.get("ranks")))
    axes = _cutting_axes(tensor.get("dims_mapping", [-1] * ndim))
    partial = list(tensor.get("partial", []))
    for axis, placement in enumerate(tensor.get("placements", [])):
        if placement[0] in "Ss":
            axes[int(re.findall(r"-?\d+", placement)[0])].append(axis)
        elif placement[0] in "Pp":
            partial.append(axis)
    return Layout(grid, axes, partial, tensor.get("split", "chunk"), sizes)


def inherited_layout(entry: Json, source: Layout) -> Layout | None:
    """A report's blocks as a layout with `source`'s ranks and split, if they can be one."""
    boxes = {block["rank"]: Box.of(block) for block in entry["blocks"]}
    if list(source.grid.shape) != entry["mesh"] or set(source.grid.flat) != set(boxes):
        return None
    axes = _cutting_axes(entry["dims_mapping"])
    sizes: list[list[int] | None] = []
    for dim, cutting in enumerate(axes):
        rest = [axis for axis in range(source.grid.ndim) if axis not in cutting]
        parts = math.prod(source.grid.shape[axis] for axis in cutting)
        line = source.grid.transpose(cutting + rest).reshape(parts, -1)[:, 0]
        sizes.append([boxes[rank].shape[dim] for rank in line.tolist()])
    layout = Layout(source.grid, axes, entry["partial"], source.split, sizes)
    return layout if layout.boxes(entry["shape"]) == boxes else None


def layout_faults(entry: Json, layout: Layout | None) -> list[str]:
    """How a report's blocks depart from the stated layout, or fail to tile the tensor."""
    blocks = entry["blocks"]
    faults = []
    for part in {block["part"] for block in blocks}:
        cover = np.zeros(entry["shape"], dtype=np.int64)
        for box in {Box.of(block) for block in blocks if block["part"] == part}:
            cover[box.slices] += 1
        if (cover != 1).any():
            faults.append(f"the blocks of part {part} do not tile the tensor")
    if layout is None:
        return faults
    got = [(block["rank"], Box.of(block)) for block in blocks]
    want = sorted(layout.boxes(entry["shape"]).items())
    if got != want:
        return [*faults, f"blocks are {got}, the cut rules give {want}"]
    pairs = {(block["part"], layout.summand(block["rank"])) for block in blocks}
    if not len(pairs) == len({p for p, _ in pairs}) == len({s for _, s in pairs}):
        faults.append("parts do not follow the partial mesh axes")
    return faults
