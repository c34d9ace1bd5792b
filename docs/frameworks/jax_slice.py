"""If the columns are cut within jit into blocks of one, the gradient of a strided slice reaches the
skipped columns too.

mpirun -np 4 python jax_slice.py
"""

import jax
import jax.numpy as jnp
from jax.experimental.multihost_utils import process_allgather
from jax.lax import with_sharding_constraint
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.distributed.initialize("127.0.0.1:12421", coordinator_bind_address="127.0.0.1:12421")
mesh = Mesh(jax.devices(), "d")
whole = NamedSharding(mesh, PartitionSpec())
x, dy = jnp.zeros((2, 4)), jnp.array([[1.0, 2.0]])
want = x.at[1:, ::2].set(dy)[1]
for case, layout in [("control", whole), ("cut", NamedSharding(mesh, PartitionSpec(None, "d")))]:
    sliced = jax.jit(lambda x, cut=layout: with_sharding_constraint(x, cut)[1:, ::2])
    _, pull_back = jax.vjp(sliced, jax.device_put(x, whole))
    got = process_allgather(pull_back(jax.device_put(dy, whole))[0], tiled=True)[1]
    if jax.process_index() == 0:
        verdict = "right" if (got == want).all() else "wrong"
        print(f"slice, {case}: {verdict} (got {got}, want {want})")
