import jax
import jax.numpy as jnp
from surveyed import subject

AXES = {"axis": [0, 1, None]}


def reduction(function, params=AXES, **more):
    return subject("x[m, n] -> y[...]", params=params, **more)(function)


sum = reduction(jnp.sum)
mean = reduction(jnp.mean)
prod = reduction(jnp.prod, fills={"x": lambda x: 1 + jnp.tanh(x) / 2})
amax = reduction(jnp.amax)
argmax = reduction(jnp.argmax)
var = reduction(jnp.var)
logsumexp = reduction(jax.nn.logsumexp)
median = reduction(jnp.median)
all = reduction(jnp.all, fills={"x": lambda x: x > -1})
vector_norm = reduction(jnp.linalg.vector_norm, {**AXES, "ord": [2, 1, jnp.inf]})
