"""new_ones of a tensor that is both partial and cut is partial too, so its ones add up to 2.

torchrun --standalone --nproc-per-node 4 dtensor_new_ones.py
"""

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, init_device_mesh

mesh = init_device_mesh("cpu", (2, 2))
want = [1, 1]
for case, placement in [("control", Replicate()), ("partial", Partial())]:
    x = DTensor.from_local(torch.zeros(1), mesh, [placement, Shard(0)])
    got = x.new_ones(x.shape).full_tensor().tolist()
    if mesh.get_rank() == 0:
        print(f"new_ones, {case}: {'right' if got == want else 'wrong'} (got {got}, want {want})")
