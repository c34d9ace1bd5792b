"""The gradient of a max pool with stride 1 loses terms if the width is cut.

mpirun -np 2 python jax_max_pool.py
"""

import jax
import jax.numpy as jnp
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.distributed.initialize("127.0.0.1:12421", coordinator_bind_address="127.0.0.1:12421")
mesh = Mesh(jax.devices(), "d")
x = jnp.array([[1.0, 2, 3, 9, 4, 5, 6, 7]])
window = {"window_dimensions": (3, 3), "window_strides": (1, 1), "padding": "SAME"}
grad = jax.jit(jax.grad(lambda x: jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, **window).sum()))
want = grad(x)
for case, spec in [("control", PartitionSpec()), ("width cut", PartitionSpec(None, "d"))]:
    got = process_allgather(grad(jax.device_put(x, NamedSharding(mesh, spec))), tiled=True)
    if jax.process_index() == 0:
        verdict = "right" if (got == want).all() else "wrong"
        print(f"max_pool2d, {case}: {verdict} (got {got}, want {want})")
