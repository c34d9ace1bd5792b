"""Functions that are their own reference, on layouts that distop draws."""

import distop
import jax
import torch
import torch.nn.functional as F

mse = distop.sharded("x[m, n], t[m, n] -> y[]", framework="dtensor")(F.mse_loss)
matmul = distop.sharded("a[m, k], b[k, n] -> y[m, n]", framework="dtensor")(torch.matmul)
softmax = distop.sharded("x[m, n] -> y[m, n]", framework="jax")(jax.nn.softmax)


@distop.sharded("x[m, n] -> y[m, n]", torch.relu, framework="dtensor", refuses=ValueError)
def refuses_every_cut(x):
    if x.device_mesh.size() > 1 and not all(each.is_replicate() for each in x.placements):
        raise ValueError("not on blocks")
    return x.relu()


@distop.sharded("x[n], mask[n] -> y[n]", framework="dtensor", fills={"mask": lambda m: m > 0})
def masked(x, mask):
    return x * mask


# Their keywords are only in their docstrings: on a second line, and with no "->" after them.
documented = distop.sharded("x[n] -> y[...]", framework="dtensor", params={"dim": 0})(
    torch.logsumexp
)
causal = distop.sharded(
    "q[2/tp, 3, 2], k[2/tp, 3, 2], v[2/tp, 3, 2] -> y[2/tp, 3, 2]",
    reference=F.scaled_dot_product_attention,
    params={"is_causal": [True]},
    sizes={"tp": 2},
)(lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True))


@distop.sharded("x[m, n/tp] -> y[m]", framework="jax", uneven=True, sizes={"tp": 2})
def uneven(x):
    return x.max(1)


@distop.sharded(
    "x[m, n/tp] -> y[m]", lambda x: x.sum(1), framework="jax", uneven=True, sizes={"tp": 2}
)
def drops_the_remainder(x):
    return x[:, : x.shape[1] // 2 * 2].sum(1)
