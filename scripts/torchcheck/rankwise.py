"""The collectives and halo_exchange, with one PyTorch tensor per rank."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .layout import Box, Json, Layout, cut
from .windows import pad, pairs, per_dim, window_padding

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


def _window_halo(p: Json, layout: Layout, shape: list[int], rank: int) -> list[tuple[int, int]]:
    ndim = len(shape)
    lists = [len(value) for value in p.values() if isinstance(value, list)]
    covered = max(lists) if lists else max(ndim - 2, 0) or ndim

    def spread(key: str) -> list[int]:
        return per_dim(per_dim(p.get(key), covered, 1), ndim, 1)

    kernel, stride, dilation = spread("kernel_size"), spread("stride"), spread("dilation")
    last = slice(ndim - covered, ndim)
    padding = window_padding(p.get("padding"), kernel[last], dilation[last])
    halo = []
    for dim, (before, after) in enumerate([(0, 0)] * (ndim - covered) + padding):
        reach = dilation[dim] * (kernel[dim] - 1) + 1
        outputs = (shape[dim] + before + after - reach) // stride[dim] + 1
        first, count = layout.span(rank, dim, outputs, anew=outputs != shape[dim])
        if count == 0:
            return [(0, 0)] * ndim
        start, length = layout.span(rank, dim, shape[dim])
        low = first * stride[dim] - before
        high = (first + count - 1) * stride[dim] - before + reach
        halo.append((max(0, start - low), max(0, high - start - length)))
    return halo


def halo_boxes(p: Json, layout: Layout, shape: list[int]) -> dict[int, Box]:
    """Each rank's block of x, grown by its halo."""
    result = {}
    for rank, box in layout.boxes(shape).items():
        halo = pairs(p["halo"], len(shape)) if "halo" in p else _window_halo(p, layout, shape, rank)
        result[rank] = Box(
            tuple(s - h[0] for s, h in zip(box.start, halo, strict=True)),
            tuple(n + sum(h) for n, h in zip(box.shape, halo, strict=True)),
        )
    return result


def read_box(x: Tensor, box: Box, mode: str) -> Tensor:
    """A box of x that may reach outside it."""
    for dim, (start, count) in enumerate(zip(box.start, box.shape, strict=True)):
        before, after = max(0, -start), max(0, start + count - x.shape[dim])
        if mode == "zeros":
            widths = [(before, after) if d == dim else (0, 0) for d in range(x.ndim)]
            x = pad(x, widths).narrow(dim, start + before, count)
            continue
        extend = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}[mode]
        index = np.pad(np.arange(x.shape[dim]), (before, after), extend)  # type: ignore[call-overload]
        x = x.index_select(dim, torch.from_numpy(index[start + before :][:count]))
    return x
