"""Along a cut dimension it raises on the ranks with an empty block, and on no other.

torchrun --standalone --nproc-per-node 4 dtensor_gather.py
"""

import torch
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

mesh = init_device_mesh("cpu", (2, 2))
for case, rows in [("control", 2), ("one row", 1)]:
    x, at = torch.eye(rows, 2), torch.zeros(rows, 1, dtype=torch.int64)
    cut_x = distribute_tensor(x, mesh, [Replicate(), Shard(1)])
    try:
        y = cut_x.gather(1, distribute_tensor(at, mesh, [Shard(0), Replicate()]))
        end = "right" if y.full_tensor().equal(x.gather(1, at)) else "wrong"
    except IndexError:
        end = "raises IndexError"
    print(f"gather, {case}: {end} (rank {mesh.get_rank()})")
