"""An assignment to one row is lost if the rows are cut: it goes to a gathered copy.

torchrun --standalone --nproc-per-node 2 dtensor_assignment.py
"""

import torch
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

mesh = init_device_mesh("cpu", (2,))
want = [[1, 1], [0, 0]]
for case, placement in [("control", Replicate()), ("rows cut", Shard(0))]:
    y = distribute_tensor(torch.zeros(2, 2), mesh, [placement])
    y[0] = distribute_tensor(torch.ones(2), mesh, [Replicate()])
    got = y.full_tensor().tolist()
    if mesh.get_rank() == 0:
        print(f"assignment, {case}: {'right' if got == want else 'wrong'} (got {got}, want {want})")
