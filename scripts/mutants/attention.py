"""Causal attention, with the sequence cut: each rank has its queries, and meets all keys."""

import numpy as np

from .arithmetic import Array
from .catalogue import Fault, Program, Scenario, chain, placed, step, too_large
from .dumps import Json, Tensors
from .ranks import Rank
from .softmaxes import row_max, row_sum


def transposed(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2)


def operands(rank: Rank) -> tuple[Array, Array, Array, Array]:
    """This rank's q and rows of the mask, and the whole of k and v."""
    q, mask = map(rank.read, ("q", "mask"))
    k, v = (np.concatenate(rank.all_gather(rank.read(name)), axis=1) for name in ("k", "v"))
    if rank.has("mask off by one"):
        mask = np.pad(mask[:, :-1], [(0, 0), (1, 0)])
    return q, k, v, mask


def finish(rank: Rank, y: Array, dq: Array, dk: Array, dv: Array) -> Tensors:
    """dk and dv are this rank's summands for the whole sequence."""
    if rank.has("scale missing in dk"):
        dk = dk / rank.read("scale")
    if rank.has("gradients never summed"):
        mine = rank.span("k", rank.index)
        return {"y": y, "dq": dq, "dk": dk[:, mine], "dv": dv[:, mine]}
    dk = rank.reduce_scatter(dk, like="k")
    dv = rank.reduce_scatter(dv, like="v")
    return {"y": y, "dq": dq, "dk": dk, "dv": dv}


def unfused(rank: Rank) -> Tensors:
    """One kernel for each step of the chain."""
    q, k, v, mask = operands(rank)
    scale, dy = map(rank.read, ("scale", "dy"))
    scores = rank.store(rank.store(q @ transposed(k)) * scale) + mask
    powers = np.exp(scores - row_max(scores))
    p = rank.store(powers / row_sum(powers))
    dp = rank.store(dy @ transposed(v))
    dscores = rank.store(p * (dp - row_sum(dp * p)))
    dproducts = rank.store(dscores * scale)
    return finish(rank, p @ v, dproducts @ k, transposed(dproducts) @ q, transposed(p) @ dy)


def flash(rank: Rank) -> Tensors:
    """Scores exist for one block of keys at a time, and only in float32."""
    q, k, v, mask = operands(rank)
    scale, dy = map(rank.read, ("scale", "dy"))
    # The rank's own block comes first, so the running maximum is finite from the start.
    blocks = [rank.span("k", owner) for owner in rank.ring_order()]

    def scores_of(keys: slice) -> Array:
        return np.asarray(q @ transposed(k[:, keys]) * scale + mask[:, keys])

    top = np.full_like(q[:, :, :1], -np.inf)
    total = np.zeros_like(top)
    y = np.zeros_like(dy)
    for keys in blocks:
        scores = scores_of(keys)
        raised = np.maximum(top, row_max(scores))
        decay = np.exp(top - raised)
        powers = np.exp(scores - raised)
        total = total * decay + row_sum(powers)
        y = (y if rank.has("no rescaling") else y * decay) + rank.store(powers) @ v[:, keys]
        top = raised
    y = y / total
    logsumexp = top + np.log(total)

    dot = row_sum(dy * rank.store(y))
    dq, dk, dv = map(np.zeros_like, (q, k, v))
    for keys in blocks:
        p = np.exp(scores_of(keys) - logsumexp)
        dscores = rank.store(p * (dy @ transposed(v[:, keys]) - dot))
        dq += dscores @ k[:, keys]
        dk[:, keys] = transposed(dscores) @ q
        dv[:, keys] = transposed(rank.store(p)) @ dy
    return finish(rank, y, dq * scale, dk * scale, dv)


def attention_case(ranks: int, heads: int, length: int, depth: int) -> Json:
    causal = np.triu(np.full((length, length), -np.inf, np.float32), 1)
    inputs = {
        **{name: placed("S1", heads, length, depth) for name in ("q", "k", "v")},
        "scale": {**placed("R", fill=depth**-0.5, requires_grad=False), "shape": []},
        "mask": placed("S0", length, length, file=causal, requires_grad=False),
    }
    steps = [
        step("matmul", ["q", "k"], "products", transpose_b=True),
        step("mul", ["products", "scale"], "scaled"),
        step("add", ["scaled", "mask"], "scores"),
        step("softmax", ["scores"], "p"),
        step("matmul", ["p", "v"], "y"),
    ]
    return chain(ranks, inputs, steps, y="S1")


ATTENTION = Scenario(attention_case(3, 2, 22, 8), attention_case(8, 4, 256, 64))

DQ_HALVED = Fault("dq halved", must_be_caught=True, factors={"dq": 0.5})

PROGRAMS = (
    Program(
        "attention/unfused",
        ATTENTION,
        unfused,
        faults=(
            DQ_HALVED,
            Fault("mask off by one"),
            Fault("gradients never summed", must_be_caught=True),
            too_large("y", 15),
            too_large("y", 3),
        ),
    ),
    Program(
        "attention/flash",
        ATTENTION,
        flash,
        faults=(
            DQ_HALVED,
            Fault("scale missing in dk"),
            Fault("no rescaling"),
            too_large("dk", 15),
        ),
    ),
)
