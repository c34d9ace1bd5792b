"""Subjects for the ways in which a search can go on."""

import time

import distop
import torch
import torch.distributed as dist


def double(x):
    return 2 * x


@distop.sharded("x[n/tp] -> y[n/tp]", reference=double, sizes={"tp": 2})
def loud_before_silent(x, ctx):
    if x.numel() == 0:
        raise ValueError("an empty block")
    return (3 if ctx.shape("x")[0] > 4 and ctx.shape("x")[0] % 2 else 2) * x


@distop.sharded("x[n/tp] -> y[n/tp]", reference=double, refuses=ValueError)
def refuses_empty_blocks(x, ctx):
    length, ranks = ctx.shape("x")[0], ctx.size("tp")
    if len(torch.arange(length).chunk(ranks)) < ranks:
        raise ValueError("an empty block")
    return 2 * x


@distop.sharded("x[n/tp] -> y[n/tp]", reference=double, refuses=ValueError, sizes={"tp": 2})
def one_refuses_while_one_waits(x, ctx):
    if ctx.rank == 0:
        raise ValueError("not here")
    dist.barrier()


@distop.sharded("x[n/tp] -> y[n/tp]", reference=double, refuses=ValueError, sizes={"tp": 2})
def one_refuses_late(x, ctx):
    if ctx.shape("x")[0] == 1:
        time.sleep(ctx.rank)
        raise ValueError("too short")
    return 2 * x


@distop.sharded("x[n/tp] -> y[n/tp]", reference=double, sizes={"tp": 2})
def computes_for_ever(x):
    while True:
        x = x + 1


@distop.sharded("x[n/tp] -> y[n/tp]", reference=double, refuses=ValueError, sizes={"tp": 2})
def refuses_backward(x):
    def refuse(gradient):
        raise ValueError("no backward pass")

    x.register_hook(refuse)
    return 2 * x


@distop.sharded(
    "x[m, n/tp] -> y[...]{tp}", reference=torch.sum, params={"dim": 1, "keepdim": [False, True]}
)
def any_shape(x, dim, keepdim):
    return x.sum(dim, keepdim)


@distop.sharded(
    "x[m, n/tp] -> y[...]{tp}", reference=torch.sum, params={"dim": 1, "keepdim": [False, True]}
)
def any_shape_wrong(x, dim):
    return x.sum(dim)


@distop.sharded("x[n/tp] -> y[n/tp]", reference=double, sizes={"tp": 2})
def both_receive_first(x, ctx):
    if ctx.shape("x")[0] > 1:
        dist.recv(torch.empty(1), 1 - ctx.rank)
    return 2 * x


@distop.sharded("x[n/tp] -> y[n/tp]", reference=double, sizes={"tp": 2})
def wrong_before_raising(x):
    x.register_hook(lambda gradient: 1 / 0)
    return 3 * x


@distop.sharded("x[n/tp] -> y[n/tp]", reference=double, sizes={"tp": [1, 2]})
def hangs_alone_and_is_slow(x, ctx):
    time.sleep(1000 if ctx.size("tp") == 1 else 1)
    return 3 * x
