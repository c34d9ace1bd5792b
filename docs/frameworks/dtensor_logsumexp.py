"""With keepdim, logsumexp says that the wrong dimension of its result is cut.

torchrun --standalone --nproc-per-node 2 dtensor_logsumexp.py
"""

import torch
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

mesh = init_device_mesh("cpu", (2,))
x = torch.arange(8.0).reshape(2, 4)
want = torch.logsumexp(x, 0, keepdim=True)
for case, placement in [("control", Replicate()), ("columns cut", Shard(1))]:
    y = torch.logsumexp(distribute_tensor(x, mesh, [placement]), 0, keepdim=True)
    got = y.full_tensor()
    if mesh.get_rank() == 0:
        verdict = "right" if torch.equal(got, want) else "wrong"
        print(f"logsumexp, {case}: {verdict} ({y.placements}, got {got}, want {want})")
