"""The collectives and halo_exchange, with one PyTorch tensor per rank."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .layout import Block, Json, Layout, Ranges, cut, indices_of, joined
from .windows import modes_of, pad, pairs, per_dim, window_padding

Grid = NDArray[np.int64]
PerRank = dict[int, Tensor]

BETWEEN_GRIDS = ("broadcast", "sum_reduce")
COLLECTIVES = (
    *("all_gather", "gather", "reduce_scatter", "scatter", "all_to_all", "all_reduce"),
    *BETWEEN_GRIDS,
)
_COMBINE = {"sum": torch.sum, "avg": torch.mean, "max": torch.amax, "min": torch.amin}


def _over(p: Json, grid: Grid) -> list[int]:
    over = p.get("over", list(range(grid.ndim)))
    return sorted(axis % grid.ndim for axis in (over if isinstance(over, list) else [over]))


def _groups(p: Json, grid: Grid) -> Grid:
    """One row of ranks per group."""
    over = _over(p, grid)
    others = [axis for axis in range(grid.ndim) if axis not in over]
    return grid.transpose(others + over).reshape(-1, math.prod(grid.shape[a] for a in over))


def _in_group(op: str, p: Json, xs: list[Tensor]) -> list[Tensor | None]:
    count, axis, root = len(xs), p.get("axis", 0), p.get("root", 0)

    def parts(x: Tensor, along: int) -> list[Tensor | None]:
        return list(x.split(cut(x.shape[along], count), along))

    if op == "all_gather":
        return [torch.cat(xs, axis) for _ in xs]
    if op == "gather":
        return [torch.cat(xs, axis) if i == root else None for i in range(count)]
    if op == "reduce_scatter":
        return parts(torch.stack(xs).sum(0), axis)
    if op == "scatter":
        return parts(xs[root], axis)
    if op == "all_to_all":
        pieces = [parts(x, p.get("split_axis", 0)) for x in xs]
        return [torch.cat(mine, p.get("concat_axis", 0)) for mine in zip(*pieces, strict=True)]
    return [_COMBINE[p.get("reduce", "sum")](torch.stack(xs), 0) for _ in xs]


def collective(op: str, p: Json, x: PerRank, source: Grid, dest: Grid) -> PerRank:
    if op in BETWEEN_GRIDS:
        source = source.T if p.get("transpose_src") else source
        dest = dest.T if p.get("transpose_dest") else dest
        terms: dict[int, list[Tensor]] = {}
        for sender, receiver in np.broadcast(source, dest):
            terms.setdefault(int(receiver), []).append(x[int(sender)])
        return {rank: torch.stack(mine).sum(0) for rank, mine in terms.items()}
    result = {}
    for group in _groups(p, source).tolist():
        # A scatter reads its root alone; after a gather no other member holds anything.
        senders = [group[p.get("root", 0)]] * len(group) if op == "scatter" else group
        ys = _in_group(op, p, [x[rank] for rank in senders])
        result.update({rank: y for rank, y in zip(group, ys, strict=True) if y is not None})
    return result


def _window_block(p: Json, layout: Layout, shape: list[int], rank: int) -> list[Ranges]:
    ndim = len(shape)
    lists = [len(value) for value in p.values() if isinstance(value, list)]
    covered = max(lists) if lists else max(ndim - 2, 0) or ndim

    def spread(key: str) -> list[int]:
        return per_dim(per_dim(p.get(key), covered, 1), ndim, 1)

    kernel, stride, dilation = spread("kernel_size"), spread("stride"), spread("dilation")
    last = slice(ndim - covered, ndim)
    padding = window_padding(p.get("padding"), kernel[last], dilation[last])
    block = [layout.held(rank, dim, n) for dim, n in enumerate(shape)]
    grown = []
    for dim, (before, after) in enumerate([(0, 0)] * (ndim - covered) + padding):
        reach = dilation[dim] * (kernel[dim] - 1) + 1
        outputs = (shape[dim] + before + after - reach) // stride[dim] + 1
        held = block[dim]
        own = held if outputs == shape[dim] else layout.cut_anew(rank, dim, outputs)
        if not indices_of(own):
            return block
        step = stride[dim]
        needs = [(i * step - before, (j - 1) * step - before + reach) for i, j in own]
        if outputs == shape[dim] or len(held) == len(own) == 1:
            pieces = zip(held, needs, strict=True)
            grown.append(joined((min(h[0], n[0]), max(h[1], n[1])) for h, n in pieces))
        else:
            every = sorted({*indices_of(held), *indices_of(tuple(needs))})
            grown.append(joined((i, i + 1) for i in every))
    return grown


def halo_blocks(p: Json, layout: Layout, shape: list[int]) -> dict[int, Block]:
    """Each rank's block of x, with each piece grown by its halo."""
    if "halo" not in p:
        return {r: Block.made_of(_window_block(p, layout, shape, r)) for r in layout.ranks()}
    widths = pairs(p["halo"], len(shape))
    return {
        rank: Block.made_of(
            joined((start - before, stop + after) for start, stop in layout.held(rank, dim, n))
            for dim, (n, (before, after)) in enumerate(zip(shape, widths, strict=True))
        )
        for rank in layout.ranks()
    }


def read_block(x: Tensor, block: Block, mode: str | list[str]) -> Tensor:
    """A block of x that may reach outside it."""
    for dim, (wanted, own) in enumerate(zip(block.indices, modes_of(mode, x.ndim), strict=True)):
        before = max(0, -min(wanted, default=0))
        after = max(0, max(wanted, default=-1) + 1 - x.shape[dim])
        places = torch.tensor(wanted, dtype=torch.int64) + before
        if own == "zeros":
            widths = [(before, after) if d == dim else (0, 0) for d in range(x.ndim)]
            x = pad(x, widths).index_select(dim, places)
            continue
        extend = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}[own]
        index = np.pad(np.arange(x.shape[dim]), (before, after), extend)  # type: ignore[call-overload]
        x = x.index_select(dim, torch.from_numpy(index)[places])
    return x
