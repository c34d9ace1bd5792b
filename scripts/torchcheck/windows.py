"""Padding, convolution, pooling and resizing in PyTorch."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .layout import Json

Widths = list[tuple[int, int]]


def per_dim(value: Any, count: int, default: int) -> list[Any]:
    """One entry per dimension; a short list covers the last ones."""
    if not isinstance(value, list):
        return [default if value is None else value] * count
    return [default] * (count - len(value)) + value


def pairs(value: Any, count: int) -> Widths:
    return [(e[0], e[1]) if isinstance(e, list) else (e, e) for e in per_dim(value, count, 0)]


def window_padding(value: Any, kernel: list[int], dilation: list[int]) -> Widths:
    if value == "same":
        totals = [d * (k - 1) for k, d in zip(kernel, dilation, strict=True)]
        return [(total // 2, total - total // 2) for total in totals]
    return pairs(0 if value == "valid" else value, len(kernel))


def modes_of(mode: str | list[str], ndim: int) -> list[str]:
    return ["zeros"] * (ndim - len(mode)) + mode if isinstance(mode, list) else [mode] * ndim


def pad(x: Tensor, widths: Widths, mode: str | list[str] = "zeros", value: float = 0) -> Tensor:
    if mode in ("zeros", "constant"):
        return F.pad(x, [w for pair in reversed(widths) for w in pair], value=value)
    for dim, (pair, own) in enumerate(zip(widths, modes_of(mode, x.ndim), strict=True)):
        if own == "zeros":
            x = pad(x, [pair if d == dim else (0, 0) for d in range(x.ndim)], own, value)
        elif pair != (0, 0):
            # F.pad has these modes for the last three dimensions only, so it pads indices instead.
            index = torch.arange(x.shape[dim], dtype=torch.float64).view(1, 1, -1)
            x = x.index_select(dim, F.pad(index, pair, mode=own).flatten().long())
    return x


def conv(p: Json, x: Tensor, w: Tensor, b: Tensor | None = None) -> Tensor:
    n = x.ndim - 2
    dilation = per_dim(p.get("dilation"), n, 1)
    widths = window_padding(p.get("padding"), list(w.shape[2:]), dilation)
    x = pad(x, [(0, 0), (0, 0), *widths], p.get("padding_mode", "zeros"))
    run = getattr(F, f"conv{n}d")
    return run(x, w, b, per_dim(p.get("stride"), n, 1), 0, dilation, p.get("groups", 1))


def conv_transpose(p: Json, x: Tensor, w: Tensor, b: Tensor | None = None) -> Tensor:
    n = x.ndim - 2
    stride, dilation = per_dim(p.get("stride"), n, 1), per_dim(p.get("dilation"), n, 1)
    extra = per_dim(p.get("output_padding"), n, 0)
    widths = window_padding(p.get("padding"), list(w.shape[2:]), dilation)
    run = getattr(F, f"conv_transpose{n}d")
    y = run(x, w, b, stride, 0, extra, p.get("groups", 1), dilation)
    return pad(y, [(-before, -after) for before, after in widths])


def _pool_window(p: Json, n: int) -> tuple[list[int], list[int], list[int]]:
    kernel = per_dim(p["kernel_size"], n, 1)
    padding = [before for before, _ in pairs(p.get("padding"), n)]
    return kernel, per_dim(p.get("stride", kernel), n, 1), padding


def max_pool(p: Json, x: Tensor) -> Tensor:
    n = x.ndim - 2
    dilation = per_dim(p.get("dilation"), n, 1)
    pool = getattr(F, f"max_pool{n}d")
    window = *_pool_window(p, n), dilation, p.get("ceil_mode", False)
    y: Tensor = pool(x, *window)
    # PyTorch gives the gradient of a window that meets only padding to an element outside it.
    return y.where(pool(x.new_zeros(x.shape), *window) == 0, y.detach())


def avg_pool(p: Json, x: Tensor) -> Tensor:
    n = x.ndim - 2
    kernel, stride, padding = _pool_window(p, n)
    options = p.get("ceil_mode", False), p.get("count_include_pad", True)
    if n < 3 or all(size >= k for size, k in zip(x.shape[2:], kernel, strict=True)):
        return getattr(F, f"avg_pool{n}d")(x, kernel, stride, padding, *options)
    # avg_pool3d alone refuses an input shorter than its kernel; an average is separable.
    for dim, window in enumerate(zip(kernel, stride, padding, strict=True), start=2):
        rows = x.movedim(dim, -1)
        pooled = F.avg_pool1d(rows.reshape(-1, 1, rows.shape[-1]), *window, *options)
        x = pooled.reshape(*rows.shape[:-1], -1).movedim(-1, dim)
    return x


def upsample(p: Json, x: Tensor) -> Tensor:
    n = x.ndim - 2
    key = "size" if "size" in p else "scale_factor"
    target = per_dim(p[key], n, 1)[-n:]
    if key == "scale_factor":
        target = [float(factor) for factor in target]
    if p.get("mode", "nearest") != "nearest":
        mode = ("linear", "bilinear", "trilinear")[n - 1]
        corners = p.get("align_corners", False)
        return F.interpolate(x, mode=mode, align_corners=corners, **{key: target})
    # PyTorch's 1-D and 3-D nearest kernels disagree with their own backward passes at a few
    # borderline scales. The small 2-D float32 kernel does not, so it supplies the indices.
    for dim, amount in enumerate(target, start=2):
        index = torch.arange(x.shape[dim], dtype=torch.float32).view(1, 1, -1, 1)
        picked = F.interpolate(index, mode="nearest", **{key: (amount, type(amount)(1))})
        x = x.index_select(dim, picked.flatten().long())
    return x
