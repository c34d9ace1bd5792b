"""Collectives with gradients, as tensor-parallel code has them."""

import torch
import torch.distributed as dist


def summed(x, group, op=dist.ReduceOp.SUM):
    x = x.detach().clone(memory_format=torch.contiguous_format)
    dist.all_reduce(x, op=op, group=group)
    return x


class Reduce(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, group, forward, backward):
        ctx.group, ctx.backward = group, backward
        return summed(x, group) if forward else x.view_as(x)

    @staticmethod
    def backward(ctx, dy):
        return summed(dy, ctx.group) if ctx.backward else dy, None, None, None


def sum_forward(x, group):
    """For a result that every rank then uses in the same way."""
    return Reduce.apply(x, group, True, False)


def sum_backward(x, group):
    """For a replica that every rank then uses in its own way."""
    return Reduce.apply(x, group, False, True)


def sum_both_ways(x, group):
    return Reduce.apply(x, group, True, True)


def largest(x, group):
    """Along the last dimension, which may be empty here."""
    floor = x.new_full((*x.shape[:-1], 1), -torch.inf)
    return summed(torch.cat([x, floor], -1).amax(-1, keepdim=True), group, dist.ReduceOp.MAX)


def gathered(x, indices, length, group, dim=0):
    """The whole dimension, for ranks that each use it in their own way."""
    shape = list(x.shape)
    shape[dim] = length
    return sum_both_ways(x.new_zeros(shape).index_copy(dim, indices, x), group)
