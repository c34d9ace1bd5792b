"""The gradient of a max pool with stride 1 is wrong at the border between two blocks.

mpirun -np 2 python jax_max_pool.py
"""

import jax
import jax.numpy as jnp
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.distributed.initialize("127.0.0.1:12421", coordinator_bind_address="127.0.0.1:12421")
mesh = Mesh(jax.devices(), "d")
x = jnp.array([[1.0, 2, 3, 9, 4, 5, 6, 7]]).reshape(1, 1, 1, 8)
gradient = jax.jit(jax.grad(lambda x: jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1,1,3,3), (1,1,1,1), "SAME").sum()))
want = gradient(x)
for case, spec in [("control", PartitionSpec()), ("cut", PartitionSpec(None,None,None,"d"))]:
    got = process_allgather(gradient(jax.device_put(x, NamedSharding(mesh, spec))), tiled=True)
    if jax.process_index() == 0:
        print(f"max_pool2d, {case}: {'right' if (got == want).all() else 'wrong'} (got {got}, want {want})")
