import jax
import jax.numpy as jnp
from surveyed import subject

slice = subject("x[m, n] -> y[...]", params={"step": [1, 2]})(lambda x, step: x[1:, ::step])
gather = subject("x[m, n], at[m, k]<n -> y[m, k]")(lambda x, at: jnp.take_along_axis(x, at, 1))
embedding = subject("ids[b, s]<v, w[v, h] -> y[b, s, h]")(lambda ids, w: w[ids])


@subject("x[m, n], at[k]<m, src[k, n] -> y[m, n]")
def index_add(x, at, src):
    return x.at[at].add(src)


@subject("x[m, n], at[]<m -> y[2, n]")
def dynamic_slice(x, at):
    return jax.lax.dynamic_slice_in_dim(x, at, 2)


@subject("x[m, n], update[k, n], at[]<m -> y[m, n]", assume=lambda m, k: k <= m)
def dynamic_update_slice(x, update, at):
    return jax.lax.dynamic_update_slice_in_dim(x, update, at, 0)
