import jax
import jax.numpy as jnp
from jax import lax
from surveyed import subject

SMALL = {"b": range(1, 5), "c": range(1, 5)}
FILTERS = {**SMALL, "o": range(1, 5), "k": [1, 2, 3]}
WINDOW = {"stride": [1, 2], "padding": ["SAME", "VALID"]}
IMAGES = "x[b, c, h, w] -> y[...]"


@subject(
    "x[b, c, w], weight[o, c, k] -> y[...]", sizes=FILTERS, params={**WINDOW, "dilation": [1, 2]}
)
def conv1d(x, weight, stride, padding, dilation):
    return lax.conv_general_dilated(x, weight, [stride], padding, rhs_dilation=[dilation])


@subject("x[b, c, h, w], weight[o, c, k, k] -> y[...]", sizes=FILTERS, params=WINDOW)
def conv2d(x, weight, stride, padding):
    return lax.conv(x, weight, (stride, stride), padding)


@subject("x[b, h, w, c], weight[k, k, c, o] -> y[...]", sizes=FILTERS, params=WINDOW)
def conv_transpose2d(x, weight, stride, padding):
    return lax.conv_transpose(x, weight, (stride, stride), padding)


@subject(IMAGES, sizes=SMALL, params=WINDOW)
def avg_pool2d(x, stride, padding):
    return lax.reduce_window(x, 0.0, lax.add, (1, 1, 3, 3), (1, 1, stride, stride), padding) / 9


@subject(IMAGES, sizes=SMALL, params=WINDOW)
def max_pool2d(x, stride, padding):
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 3, 3), (1, 1, stride, stride), padding)


@subject(IMAGES, sizes=SMALL, params={"method": ["nearest", "bilinear"]})
def interpolate(x, method):
    b, c, h, w = x.shape
    return jax.image.resize(x, (b, c, 2 * h, 2 * w), method)
