"""The result of topk has the shape of an earlier call with another k, if all else is the same.

torchrun --standalone --nproc-per-node 2 dtensor_topk.py
"""

import torch
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

mesh = init_device_mesh("cpu", (2,))
x = distribute_tensor(torch.eye(2, 4), mesh, [Shard(0)])
for case, k in [("control", 1), ("second call", 2)]:
    shape = list(x.topk(k, 1).values.shape)
    if mesh.get_rank() == 0:
        verdict = "right" if shape == [2, k] else "wrong"
        print(f"topk_with_two_k, {case}: {verdict} (shape {shape}, want {[2, k]})")
