"""JAX has no losses of its own, so these are written as its users write them."""

import jax
import jax.numpy as jnp
from surveyed import subject

PAIR = "x[m, n], t[m, n] -> y[]"


@subject(PAIR)
def mse_loss(x, t):
    return jnp.mean((x - t) ** 2)


@subject(PAIR)
def huber_loss(x, t):
    distance = jnp.abs(x - t)
    return jnp.mean(jnp.where(distance < 1, distance**2 / 2, distance - 0.5))


@subject(PAIR, fills={"t": jax.nn.sigmoid})
def binary_cross_entropy_with_logits(x, t):
    return -jnp.mean(t * jax.nn.log_sigmoid(x) + (1 - t) * jax.nn.log_sigmoid(-x))


@subject("x[m, c], t[m]<c -> y[]", params={"ignore_index": [-100, 0]})
def cross_entropy_with_ignore_index(x, t, ignore_index):
    picked = jnp.take_along_axis(jax.nn.log_softmax(x), t[:, None], 1)[:, 0]
    return -jnp.mean(picked, where=t != ignore_index)
