import jax.numpy as jnp
from surveyed import subject

multiply = subject("a[m, n], b[m, 1] -> y[m, n]")(jnp.multiply)
matmul = subject("a[m, k], b[k, n] -> y[m, n]")(jnp.matmul)
bmm = subject("a[l, m, k], b[l, k, n] -> y[l, m, n]")(jnp.matmul)


@subject("q[h, s, d], k[t, h, d] -> y[h, s, t]")
def einsum(q, k):
    return jnp.einsum("hsd,thd->hst", q, k)
