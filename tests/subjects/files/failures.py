"""Functions that fail in other ways than by wrong values."""

import ctypes
import os
import sys
import warnings

import distop
import torch
import torch.distributed as dist

SAME = "x[n/tp] -> y[n/tp]"
doubling = distop.sharded(SAME, reference=lambda x: 2 * x)
refusing = distop.sharded(SAME, reference=lambda x: 2 * x, refuses=NotImplementedError)


@doubling
def raises(x, ctx):
    if ctx.rank == 2:
        raise KeyError("the third rank")
    return 2 * x


@doubling
def crashes(x, ctx):
    if ctx.rank == 1:
        ctypes.string_at(0)
    return 2 * x


@doubling
def exits(x, ctx):
    if ctx.rank == 1:
        os._exit(0)
    return 2 * x


@doubling
def calls_exit(x):
    sys.exit(0)


@doubling
def hangs(x, ctx):
    if len(x) > 0:
        dist.barrier(ctx.group("tp"))
    return 2 * x


@doubling
def is_right_after_all_that(x):
    print("noise that nobody asked for")
    return 2 * x


@doubling
def prints(x, ctx):
    print(f"<b>rank {ctx.rank}</b> & its text")
    os.write(1, b"no UTF-8: \xff\n")
    warnings.warn(f"a warning of {ctx.shape('x')}", stacklevel=1)
    return 3 * x


@doubling
def wrong_shape(x):
    return 2 * x[:1]


@doubling
def wrong_dtype(x):
    return 2 * x.double()


@doubling
def no_gradient(x):
    return 2 * x.detach()


@doubling
def no_result(x):
    pass


@doubling
def two_results(x):
    return x, x


@refusing
def refuses_uneven(x, ctx):
    if ctx.shape("x")[0] % ctx.size("tp"):
        raise NotImplementedError
    return 2 * x


@refusing
def refuses_on_some_ranks(x):
    if len(x) == 0:
        raise NotImplementedError
    return 2 * x


def refuse(gradient):
    raise NotImplementedError


@refusing
def refuses_in_backward(x, ctx):
    if ctx.shape("x")[0] % ctx.size("tp") == 0:
        return 2 * x
    x.register_hook(refuse)
    return 3 * x


@distop.sharded("x[n/tp, 2] -> y[n/tp, 2]", reference=lambda x: x)
def wrong_empty_block(x):
    return x if len(x) else x[:, :1]


@distop.sharded(SAME, reference=lambda x: x.reshape(6), sizes={"tp": 2})
def is_seldom_judged(x):
    return x


class StraightThrough(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.sign())
    backward = staticmethod(lambda ctx, dy: dy)


straight_through = distop.sharded(SAME, reference=StraightThrough.apply)(StraightThrough.apply)


@refusing
def refuses_all(x):
    raise NotImplementedError("not yet")


@distop.sharded(SAME, reference=lambda x: x[100])
def reference_raises(x):
    return x


@distop.sharded(SAME, reference=lambda x: x * torch.inf)
def reference_is_not_finite(x):
    return x * torch.inf
