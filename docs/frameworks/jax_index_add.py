"""If the rows are cut within jit, adding to one row also overwrites a row of another block.

mpirun -np 2 python jax_index_add.py
"""

import jax
import jax.numpy as jnp
from jax.experimental.multihost_utils import process_allgather
from jax.lax import with_sharding_constraint
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.distributed.initialize("127.0.0.1:12421", coordinator_bind_address="127.0.0.1:12421")
mesh = Mesh(jax.devices(), "d")
whole = NamedSharding(mesh, PartitionSpec())
x, at = jnp.array([[10.0], [20.0], [30.0], [40.0]]), jnp.array([2])
want = x.at[at].add(1).ravel()
for case, layout in [("control", whole), ("rows cut", NamedSharding(mesh, PartitionSpec("d")))]:
    add = jax.jit(lambda x, at, cut=layout: with_sharding_constraint(x, cut).at[at].add(1))
    got = process_allgather(add(*jax.device_put((x, at), whole)), tiled=True).ravel()
    if jax.process_index() == 0:
        verdict = "right" if (got == want).all() else "wrong"
        print(f"index_add, {case}: {verdict} (got {got}, want {want})")
