"""Mean losses on uneven blocks."""

import math

import numpy as np

from .arithmetic import Array
from .catalogue import Fault, Program, Scenario, all_zero, one_op, placed, too_large
from .dumps import Json, Tensors
from .ranks import Rank


def mean_loss(rank: Rank, terms: Array, slopes: Array) -> Tensors:
    """The mean of all ranks' terms. `slopes` are the terms' derivatives."""
    count = math.prod(rank.whole_shape("x"))
    # Means are weighted before they are added, since a sum of the terms overflows float16.
    weight = 1 / rank.ranks if rank.has("mean of means") else terms.size / count
    part = rank.step(terms.mean(keepdims=True)) * weight
    y = part if rank.has("no all-reduce") else rank.all_reduce(part)
    divisor = terms.size if rank.has("gradient over the local count") else count
    return {"y": y.reshape(()), "dx": slopes * rank.read("dy") / divisor}


def mse(rank: Rank) -> Tensors:
    x, target = map(rank.read, ("x", "target"))
    error = rank.step(x - target)
    return mean_loss(rank, rank.step(error * error), 2 * error)


def bce_with_logits(rank: Rank) -> Tensors:
    x, target = map(rank.read, ("x", "target"))
    softplus = rank.step(np.logaddexp(x, 0))
    terms = rank.step(softplus - rank.step(x * target))
    sigmoid = rank.step(1 / (1 + np.exp(-x)))
    return mean_loss(rank, terms, rank.step(sigmoid - target))


def loss_case(op: str, rows: list[int], columns: int) -> Json:
    tensor = placed("S0", sum(rows), columns, sizes=[rows, None])
    return one_op(op, len(rows), {"x": tensor, "target": tensor}, y="R")


def uneven(op: str) -> Scenario:
    return Scenario(loss_case(op, [5, 3, 1], 6), loss_case(op, [72] * 7 + [8], 1000))


MSE = uneven("mse_loss")
BCE = uneven("bce_with_logits_loss")

WRONG_COUNTS = (Fault("mean of means"), Fault("gradient over the local count"))

PROGRAMS = (
    Program(
        "mse_loss/fused",
        MSE,
        mse,
        faults=(*WRONG_COUNTS, all_zero("y"), too_large("y", 15), too_large("y", 3)),
    ),
    Program("mse_loss/unfused", MSE, mse, ("unfused",)),
    Program(
        "bce_with_logits_loss/fused",
        BCE,
        bce_with_logits,
        faults=(*WRONG_COUNTS, Fault("no all-reduce"), all_zero("y"), too_large("y", 15)),
    ),
    Program("bce_with_logits_loss/unfused", BCE, bce_with_logits, ("unfused",)),
)
