"""layer_norm and batch_norm, which differ only in the axes that they reduce."""

import math

import numpy as np

from .arithmetic import Array
from .catalogue import Fault, Program, Scenario, one_op, placed, too_large
from .dumps import Json, Tensors
from .products import NEVER_SUMMED, sum_gradient
from .ranks import Rank

Axes = tuple[int, ...]

EPS = 1e-5


def local_mean(values: Array, axes: Axes) -> Array:
    return np.asarray(values.mean(axis=axes, keepdims=True))


def whole_count(rank: Rank, axes: Axes) -> int:
    return math.prod(rank.whole_shape("x")[axis] for axis in axes)


def mean_of(rank: Rank, values: Array, axes: Axes) -> Array:
    if rank.cut_axis("x") not in axes or rank.has("local statistics"):
        return rank.step(local_mean(values, axes))
    if rank.has("mean of means"):
        return rank.step(rank.sum_statistic(local_mean(values, axes)) / rank.ranks)
    total = rank.sum_statistic(values.sum(axis=axes, keepdims=True))
    return rank.step(total / whole_count(rank, axes))


def merged_moments(rank: Rank, x: Array, axes: Axes) -> tuple[Array, Array]:
    """Chan's rule merges each rank's count, mean and sum of squared deviations."""
    mean = local_mean(x, axes)
    squares = np.square(x - mean).sum(axis=axes, keepdims=True)
    (count, mean, squares), *others = rank.all_gather((x.size // mean.size, mean, squares))
    for their_count, their_mean, their_squares in others:
        gap = their_mean - mean
        weight = their_count / (count + their_count)
        mean = mean + gap * weight
        squares = squares + their_squares
        if not rank.has("gap between means dropped"):
            squares = squares + gap * gap * (count * weight)
        count += their_count
    return mean, squares / count


def moments(rank: Rank, x: Array, axes: Axes) -> tuple[Array, Array]:
    if rank.has("welford"):
        return merged_moments(rank, x, axes)
    mean = mean_of(rank, x, axes)
    if rank.has("one pass"):
        return mean, mean_of(rank, x * x, axes) - mean * mean
    return mean, mean_of(rank, rank.step(np.square(rank.step(x - mean))), axes)


def inverse_deviation(rank: Rank, variance: Array, count: int) -> Array:
    if rank.has("unbiased variance"):
        variance = variance * (count / (count - 1))
    if rank.has("eps outside the root"):
        return rank.step(1 / (np.sqrt(variance) + EPS))
    return rank.step(1 / np.sqrt(rank.step(variance + EPS)))


def input_gradient(rank: Rank, dnormed: Array, normed: Array, axes: Axes) -> Array:
    """dx, but for its factor of 1 / deviation."""
    if rank.has("dx without the mean's term"):
        centred = dnormed
    else:
        centred = rank.step(dnormed - mean_of(rank, dnormed, axes))
    if rank.has("dx without the variance's term"):
        return centred
    slope = mean_of(rank, rank.step(dnormed * normed), axes)
    return rank.step(centred - rank.step(normed * slope))


def normalise(rank: Rank, axes: Axes, shared: Axes) -> Tensors:
    """Statistics are taken over `axes`, and w and b are the same along `shared`."""
    x, dy = map(rank.read, ("x", "dy"))
    w, b = (np.expand_dims(rank.read(name), shared) for name in ("w", "b"))
    mean, variance = moments(rank, x, axes)
    scale = inverse_deviation(rank, variance, whole_count(rank, axes))
    normed = rank.step(rank.step(x - mean) * scale)
    y = rank.step(normed * w) + b
    dx = input_gradient(rank, rank.step(dy * w), normed, axes) * scale
    dw = rank.step(dy * normed).sum(axis=shared)
    db = dy.sum(axis=shared)
    if rank.cut_axis("x") in shared:
        dw = sum_gradient(rank, dw)
        db = sum_gradient(rank, db)
    return {"y": y, "dx": dx, "dw": dw, "db": db}


def layer_norm(rank: Rank) -> Tensors:
    return normalise(rank, axes=(1,), shared=(0,))


def batch_norm(rank: Rank) -> Tensors:
    return normalise(rank, axes=(0, 2, 3), shared=(0, 2, 3))


def layer_case(ranks: int, cut: str, rows: int, length: int, fill: str = "normal") -> Json:
    parameter = placed("S0" if cut == "S1" else "R")
    inputs = {"x": placed(cut, rows, length, fill=fill), "w": parameter, "b": parameter}
    return one_op("layer_norm", ranks, inputs, y=cut, eps=EPS)


def batch_case(ranks: int, shape: tuple[int, ...], fill: str = "normal") -> Json:
    inputs = {"x": placed("S0", *shape, fill=fill), "w": placed("R"), "b": placed("R")}
    return one_op("batch_norm", ranks, inputs, y="S0", eps=EPS)


def cut_rows(fill: str) -> Scenario:
    return Scenario(layer_case(3, "S1", 8, 50, fill), layer_case(8, "S1", 256, 1020, fill))


def batches(fill: str) -> Scenario:
    return Scenario(batch_case(3, (7, 4, 3, 3), fill), batch_case(8, (30, 32, 24, 24), fill))


CUT_ROWS = cut_rows("normal")
WHOLE_ROWS = Scenario(layer_case(3, "S0", 11, 48), layer_case(8, "S0", 507, 1024))
ROWS_OF_16 = Scenario(layer_case(2, "S1", 8, 16), layer_case(2, "S1", 8192, 16))
BATCHES = batches("normal")

LOCAL = Fault("local statistics")
GAP_DROPPED = Fault("gap between means dropped")

PROGRAMS = (
    Program(
        "layer_norm/cut/fused",
        CUT_ROWS,
        layer_norm,
        faults=(
            LOCAL,
            Fault("dx without the mean's term"),
            Fault("dx without the variance's term"),
            too_large("y", 15),
            too_large("y", 3),
            too_large("dx", 15),
        ),
    ),
    Program("layer_norm/cut/unfused", CUT_ROWS, layer_norm, ("unfused",)),
    Program("layer_norm/uncut/fused", WHOLE_ROWS, layer_norm, faults=(NEVER_SUMMED,)),
    Program("layer_norm/uncut/unfused", WHOLE_ROWS, layer_norm, ("unfused",)),
    Program(
        "layer_norm/16/fused",
        ROWS_OF_16,
        layer_norm,
        faults=(Fault("unbiased variance", must_be_caught=True),),
    ),
    Program("layer_norm/16/unfused", ROWS_OF_16, layer_norm, ("unfused",)),
    Program(
        "layer_norm/small/fused",
        cut_rows("small"),
        layer_norm,
        faults=(Fault("eps outside the root"),),
    ),
    Program("layer_norm/drift/fused", cut_rows("drift"), layer_norm, faults=(LOCAL,)),
    Program("layer_norm/offset/one-pass", cut_rows("offset"), layer_norm, ("one pass",)),
    Program(
        "batch_norm/welford",
        BATCHES,
        batch_norm,
        ("welford",),
        (GAP_DROPPED, NEVER_SUMMED, too_large("y", 15), too_large("dx", 3)),
    ),
    Program("batch_norm/two-pass", BATCHES, batch_norm, faults=(LOCAL, Fault("mean of means"))),
    Program("batch_norm/drift/welford", batches("drift"), batch_norm, ("welford",), (GAP_DROPPED,)),
    Program("batch_norm/offset/one-pass", batches("offset"), batch_norm, ("one pass",)),
)
