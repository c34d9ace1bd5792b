"""Chains of layers: a Megatron MLP, and two convolutions round a max_pool."""

import numpy as np

from .activations import gelu_and_slope
from .catalogue import Fault, Program, Scenario, chain, placed, step, too_large
from .dumps import Json, Tensors
from .products import NEVER_SUMMED, row_parallel_forward, sum_gradient
from .ranks import Rank
from .windows import (
    HALO_FAULTS,
    POOL_STRIDE,
    WINDOW,
    Shape,
    conv_backward,
    conv_forward,
    pool_backward,
    pool_forward,
)

OPERANDS = ("x", "w1", "b1", "w2", "b2", "dy")


def mlp(rank: Rank) -> Tensors:
    x, w1, b1, w2, b2, dy = map(rank.read, OPERANDS)
    hidden = rank.store(rank.step(x @ w1.T) + b1)
    active, slope = gelu_and_slope(rank, hidden)
    active = rank.store(active)
    dhidden = rank.store(rank.store(dy @ w2) * slope)
    return {
        "y": row_parallel_forward(rank, active, w2, b2),
        "dx": sum_gradient(rank, dhidden @ w1),
        "dw1": dhidden.T @ x,
        "db1": dhidden.sum(axis=0),
        "dw2": dy.T @ active,
        "db2": dy.sum(axis=0),
    }


def convnet(rank: Rank) -> Tensors:
    x, w1, b1, w2, b2, dy = map(rank.read, OPERANDS)
    hidden, grown_x = conv_forward(rank, x, w1, b1)
    active = np.maximum(rank.store(hidden), 0)
    pooled, winners = pool_forward(rank, active)
    y, grown_pooled = conv_forward(rank, pooled, w2, b2)
    dpooled, dw2, db2 = conv_backward(rank, grown_pooled, w2, dy)
    dactive = pool_backward(rank, active, winners, dpooled)
    dhidden = dactive if rank.has("relu passes all gradients") else dactive * (active > 0)
    dx, dw1, db1 = conv_backward(rank, grown_x, w1, dhidden)
    return {"y": y, "dx": dx, "dw1": dw1, "db1": db1, "dw2": dw2, "db2": db2}


def mlp_case(ranks: int, tokens: int, width: int) -> Json:
    inputs = {
        "x": placed("R", tokens, width),
        "w1": placed("S0", 4 * width, width),
        "b1": placed("S0"),
        "w2": placed("S1", width, 4 * width),
        "b2": placed("R"),
    }
    steps = [
        step("linear", ["x", "w1", "b1"], "hidden"),
        step("gelu", ["hidden"], "active"),
        step("linear", ["active", "w2", "b2"], "y"),
    ]
    return chain(ranks, inputs, steps, y="R")


def convnet_case(ranks: int, shape: Shape, channels: int) -> Json:
    parameters = {name: placed("R") for name in ("w1", "b1", "w2", "b2")}
    steps = [
        step("conv", ["x", "w1", "b1"], "hidden", out_channels=channels, **WINDOW),
        step("relu", ["hidden"], "active"),
        step("max_pool", ["active"], "pooled", stride=POOL_STRIDE, **WINDOW),
        step("conv", ["pooled", "w2", "b2"], "y", out_channels=channels, **WINDOW),
    ]
    return chain(ranks, {"x": placed("S2", *shape), **parameters}, steps, y="S2")


MLP = Scenario(mlp_case(3, 10, 16), mlp_case(8, 128, 256))
CONVNET = Scenario(convnet_case(2, (2, 3, 12, 10), 4), convnet_case(8, (2, 8, 64, 64), 16))

PROGRAMS = (
    Program(
        "mlp/fused",
        MLP,
        mlp,
        faults=(
            NEVER_SUMMED,
            Fault("no all-reduce"),
            Fault("bias on each rank"),
            Fault("tanh form of gelu"),
            too_large("y", 15),
            too_large("dw1", 15),
            too_large("dx", 3),
        ),
    ),
    Program("mlp/unfused", MLP, mlp, ("unfused", "tree")),
    Program(
        "convnet",
        CONVNET,
        convnet,
        faults=(*HALO_FAULTS, NEVER_SUMMED, Fault("relu passes all gradients"), too_large("y", 15)),
    ),
)
