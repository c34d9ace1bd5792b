"""How far rounding may move a result.

A result's *magnitude* is what it would be if none of its terms cancelled. Rounding moves it by a
few units in the last place of that, however small the result itself is.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from . import models, ops
from .dump import Key
from .layout import Json
from .program import Step

Magnitudes = tuple[list[Tensor], list[Tensor]]  # of a step's outputs, of its operands' gradients

_COPIES = {
    *("repartition", "permute", "concat", "slice", "reshape", "roll", "relu"),
    *("gather", "scatter", "all_to_all"),
}
_SELECTIONS = {
    *("pad", "halo_exchange", "max_pool", "max", "min", "all_gather", "broadcast", "cast"),
    *("where", "embedding", "argmax"),
}
_POINTWISE = {"mul", "gelu", "tanh", "scale", "rope"}
_POSITIVE_SUMS = {  # of terms that have one sign, if the operands have
    *("conv", "conv_transpose", "avg_pool", "upsample", "linear", "matmul", "add", "mul"),
    *("sum", "mean", "reduce_scatter", "all_reduce", "sum_reduce"),
    *("div", "scale", "einsum", "cumsum", "vector_norm"),
}


def unit(dtype: torch.dtype) -> float:
    """The unit roundoff."""
    return float(torch.finfo(dtype).eps / 2) if dtype.is_floating_point else 0.0


def underflow(dtype: torch.dtype) -> float:
    return 2 * unit(dtype) * float(torch.finfo(dtype).tiny) if dtype.is_floating_point else 0.0


def relative(step: Step, dtype: torch.dtype, ranks: int, terms: int) -> float:
    """The error allowed per unit of magnitude.

    A few roundings to the dtype, one per rank whose share is added, and those of a sum of `terms`
    values in float32 or better. Independent roundings grow as the root of their number.
    """
    inner = min(unit(dtype), unit(torch.float32))
    count = 1 if step.op in _POINTWISE else terms
    return (3 + math.sqrt(ranks)) * unit(dtype) + (8 + math.sqrt(count)) * inner


def _picks_extreme(step: Step) -> bool:
    return step.op == "all_reduce" and step.params.get("reduce") in ("max", "min")


def exact_forward(step: Step) -> bool:
    nearest = step.op == "upsample" and step.params.get("mode", "nearest") == "nearest"
    return step.op in _COPIES | _SELECTIONS or nearest or _picks_extreme(step)


def exact_backward(step: Step) -> bool:
    return step.op in _COPIES or step.op in ("sum", "sum_reduce", "reduce_scatter")


def _norm(op: str, p: Json, operands: list[Tensor], dy: Tensor) -> Magnitudes:
    x = operands[0]
    if op == "layer_norm":
        axes = list(range(x.ndim))[p.get("begin_norm_axis", -1) :]
        shape = [n if d in axes else 1 for d, n in enumerate(x.shape)]
    elif op == "group_norm":
        groups = (p["groups"], x.shape[1] // p["groups"])
        x, dy = x.unflatten(1, groups), dy.unflatten(1, groups)
        axes = list(range(2, x.ndim))
        shape = [n if d in (1, 2) else 1 for d, n in enumerate(x.shape)]
    else:
        axes = [d for d in range(x.ndim) if d != 1]
        shape = [n if d == 1 else 1 for d, n in enumerate(x.shape)]
    rest = [t.reshape(shape).abs() for t in operands[1:]]
    w, b = rest[:2] if p.get("affine", True) else (1.0, 0.0)
    training = p.get("training", True)
    level = x.abs().mean(axes, True) if training else rest[-2]
    var = x.var(axes, correction=0, keepdim=True) if training else rest[-1]
    scale = (var + p.get("eps", 1e-5)).rsqrt()
    spread = (x.abs() + level) * scale
    dx = dy * w
    if training:
        normal = (x - x.mean(axes, True)).abs() * scale
        along = normal * (dx * spread).mean(axes, True) + spread * (dx * normal).mean(axes, True)
        dx = dx + dx.mean(axes, True) + along
    affine = [t.sum_to_size(shape) for t in (dy * spread, dy)] if p.get("affine", True) else []
    gradients = [dx * scale, *affine, *([] if training else rest[-2:])]
    running = [level.flatten(), (1 + 2 * var + 2 * level * var.sqrt()).flatten()]
    shaped = [g.reshape(t.shape) for g, t in zip(gradients, operands, strict=True)]
    return [(spread * w + b).reshape(operands[0].shape), *running], shaped


def _rms_norm(p: Json, operands: list[Tensor], dy: Tensor) -> Magnitudes:
    x, *rest = (t.abs() for t in operands)
    w = rest[0] if rest else 1.0
    axes = list(range(x.ndim))[p.get("begin_norm_axis", -1) :]
    scale = (x.square().mean(axes, True) + p.get("eps", 1e-6)).rsqrt()
    normal = x * scale
    dx = scale * (dy * w + normal * (dy * w * normal).mean(axes, True))
    return [normal * w], [dx, *((dy * normal).sum_to_size(t.shape) for t in rest)]


def _cross_entropy(p: Json, operands: list[Tensor], dy: Tensor, dtype: torch.dtype) -> Magnitudes:
    axis = p.get("axis", -1)
    x, target = operands[0].movedim(axis, -1), operands[1][..., None]
    classes = x.shape[-1]
    weights = operands[2].abs() if len(operands) == 3 else x.new_ones(classes)
    counted = weights * (target != p.get("ignore_index", -100))
    hit = counted * (target == torch.arange(classes))
    smoothing = p.get("label_smoothing", 0)
    wanted = (1 - smoothing) * hit + smoothing / classes * counted
    if p.get("reduction", "mean") == "mean":
        wanted = wanted / hit.sum()
    total = x.logsumexp(-1, True)
    surprise = (total - x).nan_to_num(posinf=0)
    size = 1 + surprise + total.abs() * unit(torch.float64) / unit(dtype)  # as in softmax
    each = (wanted * size).sum(-1)
    dx = (wanted.sum(-1, True) * x.softmax(-1) * size + wanted) * dy[..., None]
    y = each if p.get("reduction") == "none" else each.sum()
    return [y], [dx.movedim(-1, axis), *map(torch.zeros_like, operands[1:])]


def _rope(p: Json, operands: list[Tensor], dy: Tensor, dtype: torch.dtype) -> Magnitudes:
    x, *rest = (t.abs() for t in operands)
    positions = rest[0] if rest else torch.arange(x.shape[2])
    # The angle is a float64, and at most the position.
    doubt = 1 + positions[:, None] * unit(torch.float64) / unit(dtype)
    y, dx = ((t + models.partners(p, t).abs()) * doubt for t in (x, dy))
    return [y], [dx, *map(torch.zeros_like, rest)]


def _attention(p: Json, operands: list[Tensor], dy: Tensor, dtype: torch.dtype) -> Magnitudes:
    q, k, v = operands
    group = q.shape[1] // max(k.shape[1], 1)
    k, v = (t.repeat_interleave(group, 1) for t in (k, v))
    scale = p.get("scale", max(q.shape[3], 1) ** -0.5)
    mask = models.seen(p, q.shape[2], k.shape[2])
    weights = (scale * q @ k.mT).masked_fill(~mask, -torch.inf).softmax(-1).nan_to_num(0)
    q, k, v = q.abs(), k.abs(), v.abs()
    # The scores are float32 or better. An absolute error in one is a relative error in its weight.
    sizes = abs(scale) * q @ k.mT * min(unit(dtype), unit(torch.float32)) / unit(dtype)
    weights = weights * (1 + sizes + (weights * sizes).sum(-1, True))
    weights = weights + mask * torch.finfo(torch.float32).tiny / unit(dtype)
    dweights = dy @ v.mT
    dscores = abs(scale) * weights * (dweights + (weights * dweights).sum(-1, True))
    of_keys = (dscores.mT @ q, weights.mT @ dy)
    return [weights @ v], [dscores @ k, *(t.unflatten(1, (-1, group)).sum(2) for t in of_keys)]


def _loss(op: str, p: Json, x: Tensor, target: Tensor, dy: Tensor) -> Magnitudes:
    a, t = x.abs(), target.abs()
    if op == "l1_loss":
        each, slope = (x - target).abs(), torch.ones_like(x)
    elif op == "mse_loss":
        each, slope = (x - target) ** 2, 2 * (x - target).abs()
    elif op == "poisson_nll_loss":
        each, slope = x.exp() + t * a, x.exp() + t
    elif op == "bce_loss":
        each = 1 - t * x.log().clamp(min=-100) - (1 - t) * (-x).log1p().clamp(min=-100)
        slope = (a + t) / (x * (1 - x)).clamp(min=1e-12)
    elif op == "bce_with_logits_loss":
        each, slope = a * (1 + t) + 1, 1 + t
    else:
        each, slope = torch.xlogy(t, t).abs() + t * a, t
    reduction = p.get("reduction", "mean")
    count = {"mean": x.numel(), "batchmean": x.shape[0] if x.ndim else 1}.get(reduction, 1)
    y = each if reduction == "none" else each.sum() / count
    return [y], [slope * dy / count, torch.zeros_like(target)]


def _smooth(op: str, p: Json, x: Tensor, dy: Tensor, dtype: torch.dtype) -> Magnitudes:
    if op == "gelu" and p.get("approximate") == "tanh":
        # 1 - tanh^2 cancels, times x and the cubic's slope, until the tanh is exactly 1.
        return [x.abs()], [dy * (1 + (x.abs() + 0.134 * x.abs() ** 3) * (x.abs() < 8))]
    if op == "gelu":
        return [x.abs()], [dy]
    if op == "tanh":
        return [x.tanh().abs()], [dy]
    # An absolute error in an exponent is a relative error in its power.
    axes = [p.get("axis", -1)] if op == "softmax" else ops.reduced_axes(p, x.ndim) or [0]
    total = x.logsumexp(axes, True)
    share = (x - total).exp()
    x = x.nan_to_num(neginf=0)  # A masked element has no share, and so no error.
    if op == "softmax":
        # The ranks share a row's logsumexp as a float64, so its rounding is in every exponent.
        shared = total.abs() * unit(torch.float64) / unit(dtype)
        y = share * (1 + (x - total).abs() + shared)
        return [y], [y * (dy + (y * dy).sum(axes, True))]
    size = 1 + total.abs() + (share * x.abs()).sum(axes, True)
    return [size.reshape(dy.shape)], [share * (size + x.abs()) * dy.reshape(total.shape)]


def _activation(op: str, p: Json, operands: list[Tensor], dy: Tensor) -> Magnitudes:
    if not ops.is_activation(op) or len(operands) > 1:
        raise NotImplementedError(f"torchcheck/bounds.py has no magnitudes for {op}")
    x = operands[0].detach().requires_grad_()
    (y,) = ops.apply(op, p, [x])
    (slope,) = ops.pull_back([y], [torch.ones_like(y)], [x])
    return [(y.abs() + (x * slope).abs()).detach()], [dy * (1 + slope.abs())]


def magnitudes(
    step: Step, keys: list[Key], operands: list[Tensor], incoming: list[Tensor], dtype: torch.dtype
) -> Magnitudes:
    op, p = step.op, step.params
    sizes = [dy.abs() for dy in incoming]
    if op == "instance_norm":
        op, p = "group_norm", {"affine": False, **p, "groups": max(operands[0].shape[1], 1)}
    if op in ("layer_norm", "batch_norm", "group_norm"):
        return _norm(op, p, operands, sizes[0])
    if op == "rms_norm":
        return _rms_norm(p, operands, sizes[0])
    if op == "cross_entropy":
        return _cross_entropy(p, operands, sizes[0], dtype)
    if op == "rope":
        return _rope(p, operands, sizes[0], dtype)
    if op == "attention":
        return _attention(p, operands, sizes[0], dtype)
    if op == "sub":
        return magnitudes(replace(step, op="add"), keys, operands, incoming, dtype)
    if op in ops.LOSSES:
        return _loss(op, p, operands[0], operands[1], sizes[0])
    if op in ("gelu", "tanh", "softmax", "logsumexp"):
        return _smooth(op, p, operands[0], sizes[0], dtype)
    if op not in _COPIES | _SELECTIONS | _POSITIVE_SUMS:
        return _activation(op, p, operands, sizes[0])
    leaves = [(t.clone() if exact_forward(step) else t.abs()).requires_grad_() for t in operands]
    outputs = list(step.run(keys, leaves).values())
    gradients = ops.pull_back(outputs, list(sizes), leaves)
    return [y.detach().double().abs() for y in outputs], [g.abs() for g in gradients]


def coordinate_error(step: Step, dtype: torch.dtype, x: Tensor, y: Tensor) -> float:
    """How far linear resizing's weights may be off: they are fractions of rounded coordinates."""
    if step.op != "upsample" or exact_forward(step):
        return 0.0
    extent = sum(max(n, m) for n, m in zip(x.shape[2:], y.shape[2:], strict=True))
    return float(4 * extent * min(unit(dtype), unit(torch.float32)))
