"""Faults of code on mpi4py."""

import torch
from twinning import twins


class Broadcast(torch.autograd.Function):
    @staticmethod
    def forward(ctx, w, comm, wrong):
        ctx.comm, ctx.wrong = comm, wrong
        return torch.from_numpy(comm.bcast(w.numpy().copy()))

    @staticmethod
    def backward(ctx, dw):
        return dw if ctx.wrong else torch.from_numpy(ctx.comm.allreduce(dw.numpy())), None, None


@twins("x[b/dp, k], w[k] -> y[b/dp, k]", reference="mul", comm="mpi")
def adjoint_of_broadcast(x, w, ctx, wrong):
    return x * Broadcast.apply(w, ctx.group("dp"), wrong)


@twins("x[s/cp] -> y[s/cp]", reference=lambda x: x.cumsum(0), comm="mpi", grads={"x": None})
def scan_of_one_neighbour(x, ctx, wrong):
    totals = ctx.group("cp").allgather(x.sum().item())[: ctx.index("cp")]
    return x.cumsum(0) + sum(totals[-1:] if wrong else totals)
