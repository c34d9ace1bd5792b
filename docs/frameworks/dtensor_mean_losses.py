"""A loss's mean is taken over each rank's own rows, so it is wrong if their numbers differ.
On 2 ranks the gradient is doubled even if they do not, except in the loss with logits.

torchrun --standalone --nproc-per-node 2 dtensor_mean_losses.py
"""

import torch
import torch.nn.functional as F
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

mesh = init_device_mesh("cpu", (2,))
losses = [F.mse_loss, F.smooth_l1_loss, F.huber_loss, F.soft_margin_loss, F.binary_cross_entropy]
cases = [("control", 3, Replicate()), ("4 rows", 4, Shard(0)), ("3 rows", 3, Shard(0))]
for loss in [*losses, F.binary_cross_entropy_with_logits]:
    for case, rows, placement in cases:
        x, t = torch.linspace(0.1, 0.9, rows, requires_grad=True), torch.ones(rows)
        cut_x, cut_t = (distribute_tensor(each, mesh, [placement]) for each in (x, t))
        y, cut_y = loss(x, t), loss(cut_x, cut_t)
        (dx,), (cut_dx,) = torch.autograd.grad(y, x), torch.autograd.grad(cut_y, cut_x)
        ratios = torch.stack([cut_y.full_tensor() / y, cut_dx.full_tensor()[0] / dx[0]])
        verdict = "right" if torch.allclose(ratios, torch.ones(2)) else "wrong"
        if mesh.get_rank() == 0:
            print(
                f"{loss.__name__}, {case}: {verdict} (loss x{ratios[0]:.2f}, dx x{ratios[1]:.2f})"
            )
