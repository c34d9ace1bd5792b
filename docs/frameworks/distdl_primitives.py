"""Memory is sent as it lies, so a transposed tensor arrives with its elements mixed up.

mpirun -np 2 python distdl_primitives.py
"""

import numpy as np
import torch
from mpi4py import MPI

vars(np)["int"] = int  # DistDL is older than NumPy 1.24, which took this name away

from distdl import nn  # noqa: E402
from distdl.backends.mpi.partition import MPIPartition  # noqa: E402

world = MPIPartition(MPI.COMM_WORLD)
both = world.create_cartesian_topology_partition([2])
root = world.create_partition_inclusive([0]).create_cartesian_topology_partition([1])
x = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
for case, same in [("control", x), ("transposed", x.T.contiguous().T)]:
    for layer, given, want in [
        (nn.Broadcast(root, both), same if root.active else torch.empty(0), x),
        (nn.SumReduce(both, root), same, 2 * x),
        (nn.AllSumReduce(both, axes_reduce=(0,)), same, 2 * x),
    ]:
        got = layer(given)
        if got.numel() > 0:
            verdict = "right" if torch.equal(got, want) else "wrong"
            print(f"{type(layer).__name__}, {case}: {verdict} (got {got.tolist()})")
