"""Which rank holds which elements, worked out from a scenario's own words."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.distributed.tensor.placement_types import _StridedShard

from .notation import cutting_axes, roles_of

Json = dict[str, Any]

MAX_DIMENSIONS = 8

# The [start, stop) that a block holds of one dimension, in local order. If it holds nothing, that
# is one empty range.
Ranges = tuple[tuple[int, int], ...]


def joined(ranges: Iterable[tuple[int, int]]) -> Ranges:
    result: list[tuple[int, int]] = []
    for start, stop in ranges:
        if result and result[-1][1] == start:
            result[-1] = (result[-1][0], stop)
        else:
            result.append((start, stop))
    return tuple(result)


def indices_of(ranges: Ranges) -> list[int]:
    return [i for start, stop in ranges for i in range(start, stop)]


@dataclass(frozen=True)
class Block:
    dims: tuple[Ranges, ...]

    @staticmethod
    def made_of(dims: Iterable[Ranges]) -> "Block":
        """Only a box has a place for an empty dimension."""
        listed = tuple(dims)
        if all(len(ranges) == 1 for ranges in listed):
            return Block(listed)
        return Block(tuple(ranges if indices_of(ranges) else ((0, 0),) for ranges in listed))

    @staticmethod
    def of(block: Json) -> "Block":
        if "pieces" in block:
            return Block(tuple(tuple(map(tuple, dim)) or ((0, 0),) for dim in block["pieces"]))
        corners = zip(block["start"], block["shape"], strict=True)
        return Block(tuple(((start, start + n),) for start, n in corners))

    @property
    def indices(self) -> list[list[int]]:
        return [indices_of(ranges) for ranges in self.dims]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(dim) for dim in self.indices)

    @property
    def selector(self) -> tuple[Tensor, ...]:
        """Picks the block out of the whole tensor."""
        axes = np.ix_(*(np.array(dim, dtype=np.int64) for dim in self.indices))
        return tuple(torch.from_numpy(axis) for axis in axes)


def cut(length: int, parts: int, split: str = "balanced") -> list[int]:
    if split == "balanced":
        return [length // parts + (i < length % parts) for i in range(parts)]
    each = -(-length // parts)
    return [max(0, min(each, length - i * each)) for i in range(parts)]


def _pieces(held: Tensor, parts: int, part: int, split: str) -> Tensor:
    name, _, argument = split.rstrip(")").partition("(")
    count = int(argument or 1)
    if name == "zigzag":
        chunks = held.tensor_split(2 * parts)
        return torch.cat([chunks[part], chunks[-1 - part]])
    if name == "cyclic":
        return held[torch.arange(len(held)) // count % parts == part]
    placement = _StridedShard(0, split_factor=count)
    shards, _ = placement._split_tensor(held, parts, with_padding=False)
    return shards[part]


def part_of(ranges: Ranges, parts: int, part: int, split: str) -> Ranges:
    held = indices_of(ranges)
    empty_at = ranges[-1][1]
    if split in ("balanced", "chunk"):
        sizes = cut(len(held), parts, split)
        own = held[sum(sizes[:part]) :][: sizes[part]]
        if len(ranges) == 1:
            empty_at = ranges[0][0] + sum(sizes[:part])
    else:
        own = _pieces(torch.tensor(held), parts, part, split).tolist() if held else []
    return joined((i, i + 1) for i in own) or ((empty_at, empty_at),)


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
    plain: str  # the split of a dimension that has none of its own
    splits: dict[int, str]  # by mesh axis
    sizes: list[list[int] | None]
    reported: dict[int, Block] | None = None  # by rank, where distop has inferred it

    def cut_anew(self, rank: int, dim: int, length: int) -> Ranges:
        place = self._place(rank)
        ranges: Ranges = ((0, length),)
        for axis in self.axes[dim]:
            split = self.splits.get(axis, self.plain)
            if self.sizes[dim] is not None and split not in ("balanced", "chunk"):
                split = self.plain  # stated sizes take the place of pieces
            ranges = part_of(ranges, self.grid.shape[axis], place[axis], split)
        return ranges

    def held(self, rank: int, dim: int, length: int) -> Ranges:
        if self.reported is not None and indices_of(self.reported[rank].dims[dim]):
            return self.reported[rank].dims[dim]
        sizes = self.sizes[dim]
        if sizes is None:
            return self.cut_anew(rank, dim, length)
        index = 0
        for axis in self.axes[dim]:
            index = index * self.grid.shape[axis] + self._place(rank)[axis]
        return ((sum(sizes[:index]), sum(sizes[: index + 1])),)

    def ranks(self) -> list[int]:
        return [int(rank) for rank in self.grid.flat]

    def blocks(self, shape: list[int]) -> dict[int, Block]:
        return {
            rank: Block.made_of(self.held(rank, dim, n) for dim, n in enumerate(shape))
            for rank in self.ranks()
        }

    def summand(self, rank: int) -> tuple[int, ...]:
        place = self._place(rank)
        return tuple(place[axis] for axis in self.partial)

    def _place(self, rank: int) -> list[int]:
        return [int(i) for i in np.argwhere(self.grid == rank)[0]]


def single_rank(ndim: int) -> Layout:
    return Layout(rank_grid([], None), [[] for _ in range(ndim)], [], "chunk", {}, [None] * ndim)


def _splits_by_axis(
    stated: str | list[str | None], plain: str, axes: list[list[int]], factors: dict[int, int]
) -> dict[int, str]:
    splits = {}
    for dim, cutting in enumerate(axes):
        split = (stated if isinstance(stated, str) else cutting and stated[dim]) or plain
        for axis in cutting:
            splits[axis] = f"strided({factors[axis]})" if axis in factors else split
            split = splits[axis] if splits[axis] == "balanced" else "chunk"
    return splits


def stated_layout(tensor: Json, scenario: Json, ndim: int) -> Layout | None:
    """The layout that a scenario gives a tensor, or None where it leaves that to distop."""
    if "partition" in tensor:
        mesh, ranks, plain = tensor["partition"], tensor.get("ranks"), "balanced"
        roles = roles_of({"dims_mapping": list(range(len(mesh)))}, [], ndim)
    elif {"mesh", "placements", "dims_mapping", "spec", "partial"} & tensor.keys():
        owner = tensor if "mesh" in tensor else scenario
        mesh, ranks, plain = owner["mesh"], tensor.get("ranks", owner.get("ranks")), "chunk"
        roles = roles_of(tensor, list(mesh) if isinstance(mesh, dict) else [], ndim)
    else:
        return None
    stated = tensor.get("split", plain)
    plain = stated if stated in ("balanced", "chunk") else plain
    return Layout(
        rank_grid(list(mesh.values()) if isinstance(mesh, dict) else mesh, ranks),
        roles.axes,
        roles.partial,
        plain,
        _splits_by_axis(stated, plain, roles.axes, roles.split_factors),
        tensor.get("sizes") or [None] * ndim,
    )


def inherited_layouts(entry: Json, sources: list[Layout]) -> list[Layout]:
    """A report's blocks as a layout, with each order of ranks and splits that `sources` have."""
    blocks = {block["rank"]: Block.of(block) for block in entry["blocks"]}
    alike = [s for s in sources if list(s.grid.shape) == entry["mesh"]]
    alike = [source for source in alike if set(source.ranks()) == set(blocks)]
    axes = cutting_axes(entry["dims_mapping"], [])
    choices = [
        sorted({split for s in alike for split in (s.plain, s.splits.get(axis, s.plain))})
        for axis in range(len(entry["mesh"]))
    ]
    found = []
    for source, splits in itertools.product(alike, itertools.product(*choices)):
        layout = replace(source, axes=axes, splits=dict(enumerate(splits)), reported=blocks)
        found.append(replace(layout, sizes=_sizes_in(layout, blocks)))
    return found


def _sizes_in(layout: Layout, blocks: dict[int, Block]) -> list[list[int] | None]:
    """The parts' lengths, where plain splits make them follow each other."""
    sizes: list[list[int] | None] = []
    for dim, cutting in enumerate(layout.axes):
        rest = [axis for axis in range(layout.grid.ndim) if axis not in cutting]
        parts = math.prod(layout.grid.shape[axis] for axis in cutting)
        line = layout.grid.transpose(cutting + rest).reshape(parts, -1)[:, 0]
        is_plain = all(layout.splits[axis] in ("balanced", "chunk") for axis in cutting)
        sizes.append([blocks[rank].shape[dim] for rank in line.tolist()] if is_plain else None)
    return sizes


def layout_faults(entry: Json, layout: Layout | None) -> list[str]:
    """How a report's blocks depart from the stated layout, or fail to tile the tensor."""
    blocks = entry["blocks"]
    faults = []
    for part in {block["part"] for block in blocks}:
        cover = torch.zeros(entry["shape"], dtype=torch.int64)
        for held in {Block.of(block) for block in blocks if block["part"] == part}:
            cover[held.selector] += 1
        if (cover != 1).any():
            faults.append(f"the blocks of part {part} do not tile the tensor")
    if any(list(Block.of(block).shape) != block["shape"] for block in blocks):
        faults.append("a block's shape is not that of its pieces")
    if layout is None:
        return faults
    got = [(block["rank"], Block.of(block)) for block in blocks]
    want = sorted(layout.blocks(entry["shape"]).items())
    if got != want:
        return [*faults, f"blocks are {got}, the cut rules give {want}"]
    pairs = {(block["part"], layout.summand(block["rank"])) for block in blocks}
    if not len(pairs) == len({p for p, _ in pairs}) == len({s for _, s in pairs}):
        faults.append("parts do not follow the partial mesh axes")
    return faults
