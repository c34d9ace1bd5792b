"""The result of topk has the shape of an earlier call with another k, if all else is the same.

torchrun --standalone --nproc-per-node 2 dtensor_topk.py
"""

import torch
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

mesh = init_device_mesh("cpu", (2,))
for case, width, calls in [("control", 3, [2]), ("after another k", 4, [1, 2])]:
    x = distribute_tensor(torch.eye(2, width), mesh, [Shard(0)])
    shapes = [list(x.topk(k, 1).values.shape) for k in calls]
    if mesh.get_rank() == 0:
        verdict = "right" if shapes[-1] == [2, 2] else "wrong"
        print(f"topk_with_two_k, {case}: {verdict} (shape {shapes[-1]}, want [2, 2])")
