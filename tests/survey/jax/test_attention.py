import jax
from surveyed import subject

attention = subject(
    "q[b, s, h, d], k[b, t, h, d], v[b, t, h, d] -> y[b, s, h, d]",
    sizes={"b": range(1, 5), "h": range(1, 5), "d": range(1, 9)},
    params={"is_causal": [False, True]},
)(jax.nn.dot_product_attention)
