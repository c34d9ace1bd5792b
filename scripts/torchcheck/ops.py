"""Every op on whole tensors, in PyTorch."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from . import models, windows
from .layout import Json

REDUCTIONS = {
    "sum": torch.sum,
    "mean": torch.mean,
    "max": torch.amax,
    "min": torch.amin,
    "logsumexp": torch.logsumexp,
}
LOSSES = {
    "l1_loss": F.l1_loss,
    "mse_loss": F.mse_loss,
    "poisson_nll_loss": F.poisson_nll_loss,
    "bce_loss": F.binary_cross_entropy,
    "bce_with_logits_loss": F.binary_cross_entropy_with_logits,
    "kl_div_loss": F.kl_div,
}
OPERAND_ORDER = (
    *("ids", "condition", "x", "a", "w", "b", "q", "k", "v"),
    *("target", "weight", "positions", "mean", "var"),
)
OUTPUT_ORDER = ("y", "running_mean", "running_var")


def reduced_axes(p: Json, ndim: int) -> list[int]:
    axis = p.get("axis", [])
    if p.get("reduce_all") or axis == []:
        return list(range(ndim))
    return list(axis) if isinstance(axis, list) else [axis]


def _reduce(op: str, p: Json, x: Tensor) -> Tensor:
    return REDUCTIONS[op](x, reduced_axes(p, x.ndim) or [0], p.get("keep_dim", False))


def _vector_norm(p: Json, x: Tensor) -> Tensor:
    axes = reduced_axes(p, x.ndim) or None
    norm: Tensor = torch.linalg.vector_norm(x, float(p.get("p", 2)), axes, p.get("keep_dim", False))
    return norm


class DomainError(ValueError):
    """PyTorch defines no result for these values."""


def _loss(op: str, p: Json, x: Tensor, target: Tensor) -> Tensor:
    if op == "bce_loss" and not all(((t >= 0) & (t <= 1)).all() for t in (x, target)):
        raise DomainError("bce_loss takes probabilities")
    return LOSSES[op](x, target, reduction=p.get("reduction", "mean"))


def _matmul(p: Json, a: Tensor, b: Tensor) -> Tensor:
    a = a.mT if p.get("transpose_a") and a.ndim > 1 else a
    b = b.mT if p.get("transpose_b") and b.ndim > 1 else b
    return a @ b


def _pad(p: Json, x: Tensor) -> Tensor:
    widths = windows.pairs(p["padding"], x.ndim)
    return windows.pad(x, widths, p.get("padding_mode", "zeros"), p.get("value", 0))


def _slice(p: Json, x: Tensor) -> Tensor:
    axis = p.get("axis", 0)
    return x.movedim(axis, 0)[p.get("start", 0) : p.get("stop")].movedim(0, axis)


def _layer_norm(p: Json, x: Tensor, *affine: Tensor) -> Tensor:
    shape = x.shape[p.get("begin_norm_axis", -1) :]
    return F.layer_norm(x, shape, *affine, eps=p.get("eps", 1e-5))


def _batch_norm(p: Json, x: Tensor, *rest: Tensor) -> list[Tensor]:
    if x.shape[1] == 0:
        raise DomainError("PyTorch's batch_norm needs a channel")
    w, b = rest[:2] if p.get("affine", True) else (None, None)
    training = p.get("training", True)
    mean, var = (x.new_zeros(x.shape[1]), x.new_ones(x.shape[1])) if training else rest[-2:]
    y = F.batch_norm(x, mean, var, w, b, training, p.get("momentum", 0.1), p.get("eps", 1e-5))
    return [y, mean, var] if "momentum" in p and training else [y]


_OPS: dict[str, Callable[..., Tensor]] = {
    "repartition": lambda p, x: x.clone(),
    "pad": _pad,
    "conv": windows.conv,
    "conv_transpose": windows.conv_transpose,
    "max_pool": windows.max_pool,
    "avg_pool": windows.avg_pool,
    "upsample": windows.upsample,
    "linear": lambda p, *operands: F.linear(*operands),
    "matmul": _matmul,
    "add": lambda p, a, b: a + b,
    "mul": lambda p, a, b: a * b,
    "sub": lambda p, a, b: a - b,
    "div": lambda p, a, b: a / b,
    "where": lambda p, condition, a, b: torch.where(condition != 0, a, b),
    "scale": lambda p, x: x * p["factor"],
    "exp": lambda p, x: x.exp(),
    "log": lambda p, x: x.log(),
    "sqrt": lambda p, x: x.sqrt(),
    "cast": lambda p, x: x.to(getattr(torch, p["dtype"])),
    "permute": lambda p, x: x.permute(p["perm"]),
    "concat": lambda p, *parts: torch.cat(parts, p.get("axis", 0)),
    "slice": _slice,
    "softmax": lambda p, x: x.softmax(p.get("axis", -1)),
    "layer_norm": _layer_norm,
    "rms_norm": models.rms_norm,
    "group_norm": models.group_norm,
    "instance_norm": models.instance_norm,
    "embedding": models.embedding,
    "cross_entropy": models.cross_entropy,
    "rope": models.rope,
    "attention": models.attention,
    "reshape": lambda p, x: x.reshape(p["shape"]),
    "roll": lambda p, x: x.roll(p["shift"], p.get("axis", [])),
    "einsum": lambda p, *factors: torch.einsum(p["equation"], *factors),
    "cumsum": lambda p, x: x.cumsum(p.get("axis", -1), dtype=x.dtype),
    "argmax": lambda p, x: x.argmax(p.get("axis"), p.get("keep_dim", False)),
    "vector_norm": _vector_norm,
    **{op: partial(_reduce, op) for op in REDUCTIONS},
    **{op: partial(_loss, op) for op in LOSSES},
}


def is_activation(op: str) -> bool:
    """An activation needs no entry here if it has its name in torch.nn.functional."""
    return op in ("exp", "log", "sqrt") or (op not in _OPS and op != "batch_norm")


def main_operand(op: str) -> int:
    """The first that has the dtype in which the op computes."""
    return 1 if op in ("embedding", "where") else 0


def differentiable(op: str, p: Json, count: int) -> list[bool]:
    """Which of an op's `count` operands get a gradient."""
    stop = count
    if op in LOSSES or op in ("cross_entropy", "rope"):
        stop = 1
    elif op == "argmax":
        stop = 0
    elif op == "batch_norm" and not p.get("training", True):
        stop = count - 2
    return [main_operand(op) <= i < stop for i in range(count)]


def apply(op: str, p: Json, operands: list[Tensor]) -> list[Tensor]:
    flags = differentiable(op, p, len(operands))
    operands = [t if flag else t.detach() for t, flag in zip(operands, flags, strict=True)]
    if op == "batch_norm":
        return _batch_norm(p, *operands)
    return [_OPS[op](p, *operands) if op in _OPS else getattr(F, op)(*operands, **p)]


def rounded(x: Tensor, dtype: str) -> Tensor:
    """A cast whose result stays float64, so that autograd does not round its gradient."""
    y = x.clone()
    y.detach().copy_(x.detach().to(getattr(torch, dtype)))
    return y


def pull_back(
    outputs: list[Tensor], incoming: list[Tensor | None], leaves: list[Tensor]
) -> list[Tensor]:
    """The gradient of each leaf; zero for one that reaches no output."""
    pairs = zip(outputs, incoming, strict=True)
    live = [(y, dy) for y, dy in pairs if dy is not None and y.requires_grad]
    if not live:
        return [torch.zeros_like(leaf) for leaf in leaves]
    ys, dys = zip(*live, strict=True)
    return list(torch.autograd.grad(ys, leaves, dys, materialize_grads=True))
