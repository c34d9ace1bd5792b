"""DistDL's primitives and layers, on mpi4py. It cuts in balanced blocks."""

import functools

import distop
import numpy as np
import torch
import torch.nn.functional as F
from mpi4py import MPI

np.int = int  # DistDL is older than NumPy 1.24, which took this name away

from distdl import nn  # noqa: E402
from distdl.backends.mpi.partition import MPIPartition  # noqa: E402
from distdl.utilities.torch import zero_volume_tensor  # noqa: E402

subject = functools.partial(distop.sharded, comm="mpi", refuses=ValueError)
primitive = functools.partial(subject, reference=lambda x: x)
IMAGE = "[b, c, h/p:balanced, w/q:balanced]"
IMAGE_OUT = "y[b, o, i/p:balanced, j/q:balanced]"
# A halo must come from the next neighbour, so every block is at least as wide as one.
WIDE = {"b": [1, 2], "c": [1, 2], "h": range(8, 17), "w": range(8, 17)}
WINDOW = {"stride": [1, 2], "padding": [0, 1]}


@functools.cache
def partition(*shape):
    """Of the first ranks."""
    ranks = MPIPartition(MPI.COMM_WORLD).create_partition_inclusive(np.arange(np.prod(shape)))
    return ranks.create_cartesian_topology_partition(shape)


def grid_of(ctx):
    return partition(1, 1, ctx.size("p"), ctx.size("q"))


def on_root(tensor, ctx):
    """DistDL keeps a weight on the first rank, and nothing on the others."""
    return tensor if ctx.rank == 0 else zero_volume_tensor(requires_grad=True)


def summand_of(copy, ctx):
    """In DistDL each rank's copy is a variable of its own, with its own gradient."""
    ranks = ctx.size("p")
    return copy * (2 * (ctx.rank + 1) / (ranks * (ranks + 1)))


def give(layer, **tensors):
    for name, tensor in tensors.items():
        delattr(layer, name)
        setattr(layer, name, tensor)


@primitive("x[l/p:balanced, m/q:balanced, n] -> y[l, m/p:balanced, n/q:balanced]")
def Repartition(x, ctx):
    p, q = ctx.size("p"), ctx.size("q")
    return nn.Repartition(partition(p, q, 1), partition(1, p, q), preserve_batch=False)(x)


@primitive("x[m, n] -> y[m, n]{p}", grads={"x": "[m, n]{p}"})
def Broadcast(x, ctx):
    layer = nn.Broadcast(partition(1), partition(ctx.size("p")), preserve_batch=False)
    return summand_of(layer(on_root(x, ctx)), ctx)


@primitive("x[m, n]{p} -> y[m, n]{p}")
def SumReduce(x, ctx):
    y = nn.SumReduce(partition(ctx.size("p")), partition(1), preserve_batch=False)(x)
    return y if ctx.rank == 0 else torch.zeros_like(x) + y.sum()


@primitive("x[m, n]{p} -> y[m, n]{p}")
def AllSumReduce(x, ctx):
    return summand_of(nn.AllSumReduce(partition(ctx.size("p")), axes_reduce=(0,))(x), ctx)


@subject(
    f"x{IMAGE}, weight[o, c, 3, 3], bias[o] -> {IMAGE_OUT}",
    F.conv2d,
    sizes={**WIDE, "o": [1, 2]},
    params=WINDOW,
    grads={"weight": "[o, c, 3, 3]{p, q}", "bias": "[o]{p, q}"},
    assume=lambda h, w, p, q: h >= 3 * p and w >= 3 * q,
)
def DistributedFeatureConv2d(x, weight, bias, ctx, stride, padding):
    o, c, *kernel = weight.shape
    layer = nn.DistributedFeatureConv2d(grid_of(ctx), c, o, kernel, stride, padding)
    owner = layer.conv_layer if layer.serial else layer
    give(owner, weight=on_root(weight, ctx), bias=on_root(bias, ctx))
    return layer(x)


def pooling(layer, reference):
    @subject(
        f"x{IMAGE} -> {IMAGE_OUT}",
        reference,
        sizes=WIDE,
        params={"kernel_size": [2, 3], **WINDOW},
        assume=lambda h, w, p, q: h >= 3 * p and w >= 3 * q,
    )
    def pool(x, ctx, kernel_size, stride, padding):
        return layer(grid_of(ctx), kernel_size, stride, padding)(x)

    return pool


DistributedMaxPool2d = pooling(nn.DistributedMaxPool2d, F.max_pool2d)
DistributedAvgPool2d = pooling(nn.DistributedAvgPool2d, F.avg_pool2d)


@subject(
    f"x{IMAGE} -> {IMAGE_OUT}",
    lambda x, scale_factor: F.interpolate(x, scale_factor=scale_factor, mode="nearest"),
    sizes=WIDE,
    params={"scale_factor": [2, 3]},
)
def DistributedUpsample(x, ctx, scale_factor):
    return nn.DistributedUpsample(grid_of(ctx), scale_factor=scale_factor, mode="nearest")(x)


@subject(f"x{IMAGE} -> y{IMAGE}", lambda x: F.batch_norm(x, None, None, training=True), sizes=WIDE)
def DistributedBatchNorm(x, ctx):
    return nn.DistributedBatchNorm(grid_of(ctx), x.shape[1], affine=False)(x)


@subject(
    "x[m/p:balanced, n/q:balanced], t[m/p:balanced, n/q:balanced] -> y[]{p, q}",
    F.mse_loss,
    params={"reduction": ["mean", "sum"]},
)
def DistributedMSELoss(x, t, ctx, reduction):
    return nn.DistributedMSELoss(partition(ctx.size("p"), ctx.size("q")), reduction)(x, t)
