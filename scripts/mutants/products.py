"""Linear layers and matrix products."""

import numpy as np

from .arithmetic import Array
from .catalogue import Fault, Program, Scenario, one_op, placed, too_large
from .dumps import Json, Tensors
from .ranks import Rank


def row_parallel_forward(rank: Rank, x: Array, w: Array, b: Array) -> Array:
    part = x @ w.T
    if rank.has("bias on each rank"):
        return rank.all_reduce(part + b)
    total = rank.store(part) if rank.has("no all-reduce") else rank.all_reduce(part)
    return total if rank.has("bias forgotten") else total + b


def row_parallel(rank: Rank) -> Tensors:
    x, w, b, dy = map(rank.read, ("x", "w", "b", "dy"))
    y = row_parallel_forward(rank, x, w, b)
    db = dy.sum(axis=0)
    if rank.has("db summed over replicas"):
        db = rank.all_reduce(db)
    return {"y": y, "dx": dy @ w, "dw": dy.T @ x, "db": db}


def sum_gradient(rank: Rank, part: Array) -> Array:
    """The gradient of a parameter that each rank has applied to data of its own."""
    return part if rank.has("gradients never summed") else rank.all_reduce(part)


def data_parallel(rank: Rank) -> Tensors:
    x, w, b, dy = map(rank.read, ("x", "w", "b", "dy"))
    dw = sum_gradient(rank, dy.T @ x)
    db = sum_gradient(rank, dy.sum(axis=0))
    return {"y": x @ w.T + b, "dx": dy @ w, "dw": dw, "db": db}


def ring_matmul(rank: Rank) -> Tensors:
    """The blocks of b travel round a ring, and each product is added to y in the dtype."""
    a, b, dy = map(rank.read, ("a", "b", "dy"))
    blocks = rank.all_gather(b)
    y = np.zeros_like(dy)
    da = np.zeros_like(a)
    owners = rank.ring_order()
    for owner in owners[:-1] if rank.has("last hop skipped") else owners:
        columns = rank.span("b", owner)
        arrived = (2 * rank.index - owner) % rank.ranks if rank.has("ring reversed") else owner
        y = rank.store(y + rank.store(a[:, columns] @ blocks[arrived]))
        da[:, columns] = dy @ blocks[arrived].T
    return {"y": y, "da": da, "db": rank.reduce_scatter(a.T @ dy, like="b")}


def row_parallel_case(rows: int, features: int) -> Json:
    inputs = {"x": placed("S1", rows, 1024), "w": placed("S1", features, 1024), "b": placed("R")}
    return one_op("linear", 8, inputs, y="R")


def data_parallel_case(ranks: int, rows: int, k: int, features: int) -> Json:
    inputs = {"x": placed("S0", rows, k), "w": placed("R", features, k), "b": placed("R")}
    return one_op("linear", ranks, inputs, y="S0")


def ring_case(ranks: int, m: int, k: int, n: int) -> Json:
    return one_op("matmul", ranks, {"a": placed("S0", m, k), "b": placed("S0", k, n)}, y="S0")


NEVER_SUMMED = Fault("gradients never summed", must_be_caught=True)

ROW_PARALLEL = Scenario(row_parallel_case(8, 16), row_parallel_case(256, 512))
DATA_PARALLEL = Scenario(data_parallel_case(3, 22, 12, 10), data_parallel_case(8, 2043, 256, 256))
RING = Scenario(ring_case(4, 14, 32, 10), ring_case(8, 500, 1024, 256))

PROGRAMS = (
    Program(
        "linear/row-parallel/ring",
        ROW_PARALLEL,
        row_parallel,
        faults=(
            Fault("bias forgotten", must_be_caught=True),
            Fault("bias on each rank"),
            Fault("no all-reduce"),
            Fault("rank lost from the sum"),
            Fault("average for sum"),
            Fault("db summed over replicas"),
            too_large("y", 15),
            too_large("y", 3),
            too_large("y", 0.2),
        ),
    ),
    Program("linear/row-parallel/tree", ROW_PARALLEL, row_parallel, ("tree",)),
    Program("linear/row-parallel/float32-sum", ROW_PARALLEL, row_parallel, ("float32 sum",)),
    Program(
        "linear/data-parallel",
        DATA_PARALLEL,
        data_parallel,
        faults=(NEVER_SUMMED, Fault("average for sum"), too_large("dw", 15), too_large("dw", 3)),
    ),
    Program(
        "matmul/ring", RING, ring_matmul, faults=(Fault("last hop skipped"), Fault("ring reversed"))
    ),
)
