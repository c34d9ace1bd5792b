"""A convolution's weight is broadcast as it lies in memory, so one that is not contiguous
arrives with its elements mixed up.

mpirun -np 2 python distdl_convolution.py
"""

import numpy as np
import torch
from mpi4py import MPI

vars(np)["int"] = int  # DistDL is older than NumPy 1.24, which took this name away

from distdl import nn  # noqa: E402
from distdl.backends.mpi.partition import MPIPartition  # noqa: E402

rows = MPIPartition(MPI.COMM_WORLD).create_cartesian_topology_partition([1, 1, 2, 1])
x, weight = torch.arange(24.0).reshape(1, 1, 6, 4), torch.arange(9.0).reshape(1, 1, 3, 3)
want = torch.conv2d(x, weight).chunk(2, 2)[rows.rank]
for case, same in [("control", weight), ("transposed", weight.mT.contiguous().mT)]:
    layer = nn.DistributedFeatureConv2d(rows, 1, 1, 3, bias=False)
    if rows.rank == 0:
        layer.weight.data = same
    got = layer(x.chunk(2, 2)[rows.rank].contiguous())
    verdict = "right" if torch.equal(got, want) else "wrong"
    print(f"DistributedFeatureConv2d, {case}: {verdict} (sum {got.sum()}, want {want.sum()})")
