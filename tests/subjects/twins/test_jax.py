"""Faults of code under JAX's shard_map."""

import jax
from jax.sharding import PartitionSpec as P
from twinning import twins


@twins("x[b/dp, k/tp], w[k/tp, n] -> y[b/dp, n]", framework="jax", reference=lambda x, w: x @ w)
def mean_for_sum(x, w, ctx, wrong):
    def local(x, w):
        return (jax.lax.pmean if wrong else jax.lax.psum)(x @ w, "tp")

    specs = (P("dp", "tp"), P("tp", None))
    return jax.shard_map(local, mesh=ctx.mesh, in_specs=specs, out_specs=P("dp", None))(x, w)


@twins("x[s/cp] -> y[s/cp]", framework="jax", reference=lambda x: jax.numpy.roll(x, 1))
def ring_turns_backward(x, ctx, wrong):
    ranks = ctx.size("cp")
    ring = [(i, (i + (-1 if wrong else 1)) % ranks) for i in range(ranks)]

    def local(x):
        return jax.numpy.concatenate([jax.lax.ppermute(x[-1:], "cp", ring), x[:-1]])

    return jax.shard_map(local, mesh=ctx.mesh, in_specs=P("cp"), out_specs=P("cp"))(x)
