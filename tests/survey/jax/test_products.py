import jax.numpy as jnp
from surveyed import subject

multiply = subject("a[m, n], b[m, 1] -> y[m, n]")(jnp.multiply)
matmul = subject("a[m, k], b[k, n] -> y[m, n]")(jnp.matmul)
bmm = subject("a[l, m, k], b[l, k, n] -> y[l, m, n]")(jnp.matmul)


@subject("q[b, h, s, d], k[b, h, t, d] -> y[b, h, s, t]")
def einsum(q, k):
    return jnp.einsum("bhsd,bhtd->bhst", q, k)
