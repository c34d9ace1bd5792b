"""On a 2x2 mesh, some convolutions whose blocks are one element wide come out doubled. All cuts
are even. For conv2d it is the weight's gradient.

mpirun -np 4 python jax_convolutions.py
"""

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

jax.distributed.initialize("127.0.0.1:12421", coordinator_bind_address="127.0.0.1:12421")
mesh = jax.make_mesh((2, 2), ("a", "b"), (jax.sharding.AxisType.Auto,) * 2)
conv1d = jax.jit(lambda x, w: lax.conv(x, w, [2], "SAME"))
conv2d = jax.jit(jax.grad(lambda x, w: (lax.conv(x, w, (1, 1), "SAME") * x).sum(), argnums=1))
convt = jax.jit(lambda x, w: lax.conv_transpose(x, w, (1, 1), "SAME"))
for name, function, x_shape, x_spec, w_shape, w_spec in [
    ("conv1d", conv1d, (1, 1, 2), P(None, None, "a"), (2, 1, 1), P("b")),
    ("conv2d", conv2d, (1, 1, 1, 2), P(None, None, None, "a"), (1, 1, 2, 2), P()),
    ("conv_transpose2d", convt, (1, 1, 2, 2), P(None, None, "b"), (2, 2, 2, 1), P(None, None, "a")),
]:
    inputs = [jnp.ones(x_shape), jnp.ones(w_shape)]
    want = function(*inputs)
    for case, specs in [("control", [P(), P()]), ("cut", [x_spec, w_spec])]:
        cut = jax.device_put(inputs, [NamedSharding(mesh, spec) for spec in specs])
        got = process_allgather(function(*cut), tiled=True)
        if jax.process_index() == 0:
            verdict = "right" if (got == want).all() else "wrong"
            print(f"{name}, {case}: {verdict} (got {got.ravel()}, want {want.ravel()})")
