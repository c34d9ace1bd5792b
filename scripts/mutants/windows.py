"""3x3 convolution and max_pool with a padding of 1, on images that are cut along their height."""

import numpy as np

from .arithmetic import Array
from .catalogue import Fault, Program, Scenario, one_op, placed, too_large
from .dumps import Json, Tensors
from .products import NEVER_SUMMED, sum_gradient
from .ranks import Rank

Shape = tuple[int, ...]

WINDOW = {"kernel_size": 3, "padding": 1}
POOL_STRIDE = 2
TAPS = [(row, column) for row in range(3) for column in range(3)]


def with_halo(rank: Rank, x: Array, padding: float) -> Array:
    grown = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=padding)
    if rank.has("no halo"):
        return grown
    blocks = rank.all_gather(x)
    if rank.index > 0:
        grown[:, :, 0, 1:-1] = blocks[rank.index - 1][:, :, -1]
    if rank.index < rank.ranks - 1:
        grown[:, :, -1, 1:-1] = blocks[rank.index + 1][:, :, 0]
    return grown


def halo_sent_back(rank: Rank, dgrown: Array) -> Array:
    """The adjoint of with_halo. Gradients are stored before they travel."""
    mine = rank.store(dgrown[:, :, :, 1:-1])
    dx = mine[:, :, 1:-1].copy()
    if rank.has("no halo") or rank.has("halo gradient not sent back"):
        return dx
    blocks = rank.all_gather(mine)
    if rank.index > 0:
        dx[:, :, 0] += blocks[rank.index - 1][:, :, -1]
    if rank.index < rank.ranks - 1:
        dx[:, :, -1] += blocks[rank.index + 1][:, :, 0]
    return rank.store(dx)


def taps(grown: Array, stride: int = 1) -> list[Array]:
    """For each place in the window, a view of what all windows have there."""
    height, width = grown.shape[2] - 2, grown.shape[3] - 2
    return [grown[:, :, r : r + height : stride, c : c + width : stride] for r, c in TAPS]


def conv_forward(rank: Rank, x: Array, w: Array, b: Array) -> tuple[Array, Array]:
    """y, and the grown x that the backward pass needs."""
    grown = with_halo(rank, x, 0)
    columns = np.stack(taps(grown), axis=2)
    y = np.tensordot(columns, w.reshape(*w.shape[:2], -1), axes=([1, 2], [1, 2]))
    # cuDNN's users add the bias with a second kernel.
    return rank.store(np.moveaxis(y, -1, 1)) + b[:, None, None], grown


def conv_backward(rank: Rank, grown: Array, w: Array, dy: Array) -> tuple[Array, Array, Array]:
    if rank.has("kernel flipped in dx"):
        w = w[:, :, ::-1, ::-1]
    dgrown = np.zeros_like(grown)
    for (row, column), tap in zip(TAPS, taps(dgrown), strict=True):
        tap += np.moveaxis(np.tensordot(dy, w[:, :, row, column], axes=(1, 0)), -1, 1)
    columns = np.stack(taps(grown), axis=2)
    dw = np.tensordot(dy, columns, axes=([0, 2, 3], [0, 3, 4])).reshape(w.shape)
    db = dy.sum(axis=(0, 2, 3))
    return halo_sent_back(rank, dgrown), sum_gradient(rank, dw), sum_gradient(rank, db)


def pool_forward(rank: Rank, x: Array) -> tuple[Array, Array]:
    """y, and the tap that won each window. Blocks must start at multiples of the stride."""
    grown = with_halo(rank, x, 0 if rank.has("zero padding") else -np.inf)
    candidates = np.stack(taps(grown, POOL_STRIDE))
    if rank.has("ties to the last"):
        return candidates.max(axis=0), len(TAPS) - 1 - candidates[::-1].argmax(axis=0)
    return candidates.max(axis=0), candidates.argmax(axis=0)


def pool_backward(rank: Rank, x: Array, winners: Array, dy: Array) -> Array:
    batch, channels, height, width = x.shape
    dgrown = np.zeros((batch, channels, height + 2, width + 2), x.dtype)
    for place, tap in enumerate(taps(dgrown, POOL_STRIDE)):
        tap += dy * (winners == place)
    return halo_sent_back(rank, dgrown)


def conv(rank: Rank) -> Tensors:
    x, w, b, dy = map(rank.read, ("x", "w", "b", "dy"))
    y, grown = conv_forward(rank, x, w, b)
    dx, dw, db = conv_backward(rank, grown, w, dy)
    return {"y": y, "dx": dx, "dw": dw, "db": db}


def max_pool(rank: Rank) -> Tensors:
    x, dy = map(rank.read, ("x", "dy"))
    y, winners = pool_forward(rank, x)
    return {"y": y, "dx": pool_backward(rank, x, winners, dy)}


def conv_case(ranks: int, shape: Shape, channels: int) -> Json:
    inputs = {"x": placed("S2", *shape), "w": placed("R"), "b": placed("R")}
    return one_op("conv", ranks, inputs, y="S2", out_channels=channels, **WINDOW)


def pool_case(ranks: int, shape: Shape, fill: str) -> Json:
    inputs = {"x": placed("S2", *shape, fill=fill)}
    return one_op("max_pool", ranks, inputs, y="S2", stride=POOL_STRIDE, **WINDOW)


def pools(fill: str) -> Scenario:
    return Scenario(pool_case(3, (2, 2, 12, 9), fill), pool_case(8, (4, 16, 64, 64), fill))


CONV = Scenario(conv_case(3, (2, 3, 11, 8), 4), conv_case(8, (2, 32, 62, 64), 32))

HALO_FAULTS = (Fault("no halo"), Fault("halo gradient not sent back"))

PROGRAMS = (
    Program(
        "conv/halo",
        CONV,
        conv,
        faults=(
            *HALO_FAULTS,
            NEVER_SUMMED,
            Fault("kernel flipped in dx"),
            too_large("y", 15),
            too_large("dw", 3),
        ),
    ),
    Program("max_pool/normal", pools("normal"), max_pool, faults=HALO_FAULTS),
    Program("max_pool/negative", pools("negative"), max_pool, faults=(Fault("zero padding"),)),
    Program("max_pool/integer", pools("integer"), max_pool, faults=(Fault("ties to the last"),)),
)
