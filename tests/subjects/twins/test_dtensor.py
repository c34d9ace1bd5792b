"""Faults of code that leaves DTensor for local tensors."""

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate
from twinning import twins


@twins(
    "x[b/dp, k], w[k] -> y[b/dp, k]", framework="dtensor", reference=lambda x, w: x * w, even=True
)
def unstated_partial_gradient(x, w, ctx, wrong):
    local = w.to_local(grad_placements=None if wrong else [Partial()])
    return DTensor.from_local(x.to_local() * local, ctx.mesh, x.placements)


@twins("x[m, n] -> y[m, n]", framework="dtensor", reference=torch.tanh)
def nonlinear_on_summands(x, ctx, wrong):
    if not wrong:
        x = x.redistribute(placements=[Replicate() if p.is_partial() else p for p in x.placements])
    local = x.to_local().tanh()
    return DTensor.from_local(local, ctx.mesh, x.placements, shape=x.shape, stride=x.stride())
