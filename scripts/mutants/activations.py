"""gelu and tanh."""

import math

import numpy as np

from .arithmetic import Array
from .catalogue import Fault, Program, Scenario, one_op, placed, too_large
from .dumps import Json, Tensors
from .ranks import Rank


def erf(values: Array) -> Array:
    """NumPy has none."""
    flat = np.fromiter(map(math.erf, values.ravel().tolist()), values.dtype, values.size)
    return flat.reshape(values.shape)


def gelu_and_slope(rank: Rank, x: Array) -> tuple[Array, Array]:
    if rank.has("tanh form of gelu"):
        root = math.sqrt(2 / math.pi)
        curve = np.tanh(root * (x + 0.044715 * x * x * x))
        density = 0.5 * root * (1 - curve * curve) * (1 + 3 * 0.044715 * x * x)
    else:
        curve = rank.step(erf(rank.step(x / math.sqrt(2))))
        bell = rank.step(np.exp(-0.5 * rank.step(x * x)))
        density = rank.step(bell / math.sqrt(2 * math.pi))
    gate = 0.5 * rank.step(1 + curve)
    if rank.has("gate taken for a constant"):
        return x * gate, gate
    return x * gate, rank.step(gate + rank.step(x * density))


def gelu(rank: Rank) -> Tensors:
    y, slope = gelu_and_slope(rank, rank.read("x"))
    return {"y": y, "dx": rank.read("dy") * slope}


def tanh(rank: Rank) -> Tensors:
    x, dy = map(rank.read, ("x", "dy"))
    y = np.tanh(x)
    saved = x if rank.has("slope from the input") else rank.store(y)
    return {"y": y, "dx": dy * rank.step(1 - rank.step(saved * saved))}


def activation_case(op: str, ranks: int, rows: int, columns: int) -> Json:
    return one_op(op, ranks, {"x": placed("S0", rows, columns)}, y="S0")


GELU = Scenario(activation_case("gelu", 2, 9, 32), activation_case("gelu", 4, 254, 1024))
TANH = Scenario(activation_case("tanh", 2, 9, 32), activation_case("tanh", 4, 254, 1024))

PROGRAMS = (
    Program(
        "gelu/fused",
        GELU,
        gelu,
        faults=(
            Fault("tanh form of gelu"),
            Fault("gate taken for a constant"),
            too_large("y", 15),
            too_large("y", 3),
        ),
    ),
    Program("gelu/unfused", GELU, gelu, ("unfused",)),
    Program("tanh/unfused", TANH, tanh, ("unfused",), (Fault("slope from the input"),)),
)
