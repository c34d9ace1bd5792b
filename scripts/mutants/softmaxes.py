"""softmax and logsumexp, over rows that are cut."""

import numpy as np

from .arithmetic import Array, wide_sum
from .catalogue import Fault, Program, Scenario, all_zero, one_op, placed, too_large
from .dumps import Json, Tensors
from .ranks import Rank

TILES = 4


def row_max(values: Array) -> Array:
    return np.asarray(values.max(axis=-1, keepdims=True))


def row_sum(values: Array) -> Array:
    return np.asarray(values.sum(axis=-1, keepdims=True))


def exponentials(rank: Rank, x: Array) -> tuple[Array, Array, Array]:
    """The rows' maximum, exp(x - maximum), and the rows' sum of that."""
    top = row_max(x) if rank.has("local maximum, global sum") else rank.all_max(row_max(x))
    if rank.has("no maximum"):
        top = np.zeros_like(top)
    powers = rank.step(np.exp(rank.step(x - top)))
    total = row_sum(powers) if rank.has("local sum") else rank.sum_statistic(row_sum(powers))
    return top, powers, total


def online_statistics(rank: Rank, x: Array) -> tuple[Array, Array]:
    """The rows' maximum and sum, from one pass over tiles and one exchange."""
    top = np.full_like(x[:, :1], -np.inf)
    total = np.zeros_like(top)
    for tile in np.array_split(x, TILES, axis=1):
        raised = np.maximum(top, row_max(tile))
        # While all is masked, -inf - -inf would give NaN.
        shift = np.where(np.isneginf(raised), 0, raised)
        if not rank.has("no rescaling"):
            total = total * np.exp(top - shift)
        total = total + row_sum(np.exp(tile - shift))
        top = raised
    if rank.has("masked shard unguarded"):
        total = row_sum(np.exp(x - top))
    shards = rank.all_gather((top, total))
    top = np.stack([their_top for their_top, _ in shards]).max(axis=0)
    return top, wide_sum([theirs * np.exp(their_top - top) for their_top, theirs in shards])


def stored_logsumexp(rank: Rank, x: Array) -> Array:
    top, _, total = exponentials(rank, x)
    logarithm = rank.step(np.log(total))
    return rank.store(logarithm if rank.has("maximum not added back") else logarithm + top)


def probabilities(rank: Rank, x: Array) -> Array:
    if rank.has("through logsumexp"):
        return np.asarray(np.exp(x - stored_logsumexp(rank, x)))
    if rank.has("online"):
        top, total = online_statistics(rank, x)
        return np.asarray(np.exp(x - top) / total)
    _, powers, total = exponentials(rank, x)
    return np.asarray(powers / total)


def softmax(rank: Rank) -> Tensors:
    x, dy = map(rank.read, ("x", "dy"))
    y = probabilities(rank, x)
    saved = rank.store(y)
    dot = row_sum(rank.step(dy * saved))
    if not rank.has("local dot product"):
        dot = rank.sum_statistic(dot)
    return {"y": y, "dx": saved * rank.step(dy - dot)}


def logsumexp(rank: Rank) -> Tensors:
    x, dy = map(rank.read, ("x", "dy"))
    y = stored_logsumexp(rank, x)
    weights = rank.step(np.exp(rank.step(x - y)))
    return {"y": y[:, 0], "dx": dy[:, None] * weights}


def softmax_case(ranks: int, rows: int, length: int, fill: str = "normal") -> Json:
    return one_op("softmax", ranks, {"x": placed("S1", rows, length, fill=fill)}, y="S1")


def logsumexp_case(ranks: int, rows: int, length: int) -> Json:
    return one_op("logsumexp", ranks, {"x": placed("S1", rows, length)}, y="R", axis=1)


SHORT = Scenario(softmax_case(3, 6, 50), softmax_case(4, 2048, 126))
OF_4096 = Scenario(softmax_case(4, 4, 4096), softmax_case(8, 128, 4096))
OF_32768 = Scenario(softmax_case(8, 1, 32768), softmax_case(8, 32, 32768))
WIDE = Scenario(softmax_case(2, 8, 64, "wide"), softmax_case(4, 256, 1000, "wide"))
MASKED = Scenario(softmax_case(8, 16, 32, "masked"), softmax_case(8, 512, 512, "masked"))
LOGSUMEXP = Scenario(logsumexp_case(3, 6, 50), logsumexp_case(8, 128, 4090))

PROGRAMS = (
    Program(
        "softmax/short/fused",
        SHORT,
        softmax,
        faults=(
            Fault("local sum"),
            Fault("local dot product"),
            too_large("y", 3),
            too_large("dx", 15),
        ),
    ),
    Program("softmax/short/unfused", SHORT, softmax, ("unfused",)),
    Program("softmax/short/through-logsumexp", SHORT, softmax, ("through logsumexp",)),
    Program("softmax/short/online", SHORT, softmax, ("online",), (Fault("no rescaling"),)),
    Program(
        "softmax/4096/fused",
        OF_4096,
        softmax,
        faults=(
            Fault("local maximum, global sum", must_be_caught=True),
            Fault("local dot product"),
            too_large("y", 15),
        ),
    ),
    Program("softmax/4096/unfused", OF_4096, softmax, ("unfused",)),
    Program("softmax/4096/through-logsumexp", OF_4096, softmax, ("through logsumexp",)),
    Program("softmax/32768/fused", OF_32768, softmax, faults=(all_zero("y"),)),
    Program("softmax/32768/unfused", OF_32768, softmax, ("unfused",)),
    Program("softmax/wide/fused", WIDE, softmax, faults=(Fault("no maximum"),)),
    Program("softmax/wide/unfused", WIDE, softmax, ("unfused",)),
    Program(
        "softmax/masked/online", MASKED, softmax, ("online",), (Fault("masked shard unguarded"),)
    ),
    Program(
        "logsumexp/fused",
        LOGSUMEXP,
        logsumexp,
        faults=(
            Fault("maximum not added back"),
            Fault("local sum"),
            too_large("y", 15),
            too_large("y", 3),
        ),
    ),
    Program("logsumexp/unfused", LOGSUMEXP, logsumexp, ("unfused",)),
)
