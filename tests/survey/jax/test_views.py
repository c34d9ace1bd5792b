import jax.numpy as jnp
from surveyed import ALONG, subject

ONE = "x[m, n] -> y[...]"

flatten = subject("x[l, m, n] -> y[...]")(lambda x: x.reshape(-1, x.shape[2]))
reshape = subject(ONE)(lambda x: x.reshape(x.shape[1], x.shape[0]))
transpose = subject("x[l, m, n] -> y[n, m, l]")(jnp.transpose)
tile = subject(ONE, params={"reps": [(2, 1), (1, 3)]})(jnp.tile)
flip = subject(ONE, params={"axis": [0, 1, None]})(jnp.flip)
roll = subject(ONE, params={"shift": [1, -2, 5], "axis": [0, 1, None]})(jnp.roll)
tril = subject(ONE, params={"k": [0, 1, -1]})(jnp.tril)
pad = subject(
    ONE,
    params={
        "pad_width": [((1, 2), (0, 0)), ((3, 0), (0, 1))],
        "mode": ["constant", "reflect", "wrap"],
    },
)(jnp.pad)


@subject("a[m, n], b[m, n] -> y[...]", params=ALONG)
def concatenate(a, b, axis):
    return jnp.concatenate([a, b], axis)
