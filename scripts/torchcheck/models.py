"""The layers of language and diffusion models, in PyTorch. Indices may arrive as floats."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .layout import Json


def embedding(p: Json, ids: Tensor, w: Tensor) -> Tensor:
    return F.embedding(ids.long(), w, p.get("padding_idx"))


def cross_entropy(p: Json, x: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    rows = x.movedim(p.get("axis", -1), -1)
    y = F.cross_entropy(
        rows.reshape(target.numel(), rows.shape[-1]),
        target.long().flatten(),
        weight,
        ignore_index=p.get("ignore_index", -100),
        reduction=p.get("reduction", "mean"),
        label_smoothing=p.get("label_smoothing", 0.0),
    )
    return y.reshape(target.shape) if p.get("reduction") == "none" else y


def rms_norm(p: Json, x: Tensor, w: Tensor | None = None) -> Tensor:
    return F.rms_norm(x, list(x.shape[p.get("begin_norm_axis", -1) :]), w, p.get("eps", 1e-6))


def group_norm(p: Json, x: Tensor, w: Tensor | None = None, b: Tensor | None = None) -> Tensor:
    # Unlike F.group_norm, this one takes a group of one element.
    return torch.group_norm(x, p["groups"], w, b, p.get("eps", 1e-5))


def instance_norm(p: Json, x: Tensor, w: Tensor | None = None, b: Tensor | None = None) -> Tensor:
    return F.instance_norm(x, weight=w, bias=b, eps=p.get("eps", 1e-5))


def partners(p: Json, x: Tensor) -> Tensor:
    """Each pair (a, b) of rope as (-b, a)."""
    if p.get("interleaved", False):
        return torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
    half = x.shape[-1] // 2
    return torch.cat([-x[..., half:], x[..., :half]], -1)


def seen(p: Json, queries: int, keys: int) -> Tensor:
    """Whether query i sees key j."""
    ahead = torch.arange(keys) - torch.arange(queries)[:, None]
    mask = ahead.abs() < p.get("window", queries + keys)
    if p.get("causal", False):
        mask &= ahead <= 0
    if "documents" in p:
        documents = torch.repeat_interleave(torch.tensor(p["documents"], dtype=torch.long))
        mask &= documents[:, None] == documents
    return mask


def attention(p: Json, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """The fused kernel runs if v is as wide as k."""
    mask = seen(p, q.shape[2], k.shape[2])
    return F.scaled_dot_product_attention(q, k, v, mask, scale=p.get("scale"), enable_gqa=True)


def rope(p: Json, x: Tensor, positions: Tensor | None = None) -> Tensor:
    """As models write it: the angles in float32 or better, their cosines in x's dtype."""
    length, width = x.shape[-2:]
    wide = torch.promote_types(x.dtype, torch.float32)
    places = torch.arange(length) if positions is None else positions
    frequencies = 1 / p.get("base", 10000) ** (torch.arange(0, width, 2, dtype=wide) / width)
    angles = torch.outer(places.to(wide), frequencies)
    angles = angles.repeat_interleave(2, -1) if p.get("interleaved") else angles.repeat(1, 2)
    return x * angles.cos().to(x.dtype) + partners(p, x) * angles.sin().to(x.dtype)
