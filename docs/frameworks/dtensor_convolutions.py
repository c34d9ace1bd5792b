"""A convolution runs on the local blocks as they are. It exchanges no halo along the height, and
adds up nothing over the input's channels.

torchrun --standalone --nproc-per-node 2 dtensor_convolutions.py
"""

import torch
import torch.nn.functional as F
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

mesh = init_device_mesh("cpu", (2,))
for conv, x, weight, cut, placements in [
    (F.conv2d, torch.ones(1, 1, 4, 4), torch.ones(1, 1, 3, 3), "height", (Shard(2), Replicate())),
    (
        F.conv_transpose2d,
        torch.ones(1, 1, 4, 4),
        torch.ones(1, 1, 3, 3),
        "height",
        (Shard(2), Replicate()),
    ),
    (F.conv1d, torch.ones(1, 2, 4), torch.ones(1, 2, 3), "channels", (Shard(1), Shard(1))),
]:
    want = conv(x, weight, padding=1)
    for case, (of_x, of_weight) in [("control", [Replicate()] * 2), (f"{cut} cut", placements)]:
        y = conv(
            distribute_tensor(x, mesh, [of_x]),
            distribute_tensor(weight, mesh, [of_weight]),
            padding=1,
        )
        got = y.full_tensor()
        if mesh.get_rank() == 0:
            verdict = "right" if torch.equal(got, want) else "wrong"
            print(f"{conv.__name__}, {case}: {verdict} (sum {got.sum()}, want {want.sum()})")
