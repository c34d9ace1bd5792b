import jax
import jax.numpy as jnp
from surveyed import ALONG, subject

ONE = "x[m, n] -> y[...]"

cumsum = subject(ONE, params={**ALONG, "reverse": [False, True]})(jax.lax.cumsum)
cummax = subject(ONE, params=ALONG)(jax.lax.cummax)
sort = subject(ONE, params=ALONG)(jnp.sort)
topk = subject("x[m, n] -> y[...], at[...]", params={"k": [1, 2]})(jax.lax.top_k)


@subject("x[s, h], decay[h] -> y[s, h]", fills={"decay": jax.nn.sigmoid})
def scan(x, decay):
    def step(state, row):
        state = state * decay + row
        return state, state

    return jax.lax.scan(step, jnp.zeros_like(decay), x)[1]
