"""The mean of a loss over classes is the mean of the ranks' means. That is wrong if their targets
count differently, as with ignore_index or weights.

torchrun --standalone --nproc-per-node 2 dtensor_class_losses.py
"""

import torch
import torch.nn.functional as F
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

mesh = init_device_mesh("cpu", (2,))
x, weight = torch.arange(8.0).reshape(4, 2) ** 2 / 9, torch.tensor([1.0, 3.0])
cut_weight = distribute_tensor(weight, mesh, [Replicate()])
for name, loss, target, weights in [
    ("nll_loss_with_ignore_index", F.nll_loss, [0, -100, 0, 0], (None, None)),
    ("cross_entropy_with_ignore_index", F.cross_entropy, [0, -100, 0, 0], (None, None)),
    ("cross_entropy_with_weight", F.cross_entropy, [0, 1, 0, 0], (weight, cut_weight)),
]:
    want = loss(x, torch.tensor(target), weights[0])
    for case, placement in [("control", Replicate()), ("rows cut", Shard(0))]:
        cut = [distribute_tensor(each, mesh, [placement]) for each in (x, torch.tensor(target))]
        got = loss(*cut, weights[1]).full_tensor()
        if mesh.get_rank() == 0:
            verdict = "right" if torch.allclose(got, want) else "wrong"
            print(f"{name}, {case}: {verdict} (got {got:.4f}, want {want:.4f})")
