import jax
import jax.numpy as jnp
from surveyed import ALONG, subject

softmax = subject("x[m, n] -> y[m, n]", params=ALONG)(jax.nn.softmax)
log_softmax = subject("x[m, n] -> y[m, n]", params=ALONG)(jax.nn.log_softmax)


def standardize(x, axis):
    """In two passes: jax.nn.standardize takes one, and loses its digits on data far from zero."""
    return jax.nn.standardize(x, axis, variance=jnp.var(x, axis, keepdims=True))


@subject("x[b, s, h], w[h], bias[h] -> y[b, s, h]")
def layer_norm(x, w, bias):
    return standardize(x, -1) * w + bias


@subject("x[b, s, h], w[h] -> y[b, s, h]")
def rms_norm(x, w):
    return x * jax.lax.rsqrt(jnp.mean(x**2, -1, keepdims=True) + 1e-6) * w


@subject("x[b, c, s], w[c], bias[c] -> y[b, c, s]")
def batch_norm(x, w, bias):
    return standardize(x, (0, 2)) * w[:, None] + bias[:, None]
