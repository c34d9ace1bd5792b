"""These raise on the rank that holds an empty block, and on no other, which may wait for it.

torchrun --standalone --nproc-per-node 3 dtensor_empty_blocks.py
"""

from collections.abc import Callable
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.distributed.tensor import DeviceMesh, Shard, distribute_tensor

dist.init_process_group("gloo")
functions: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "amax": lambda x: x.amax(1),
    "amin": lambda x: x.amin(1),
    "max_of_all": lambda x: x.max(),
    "vector_norm": lambda x: torch.linalg.vector_norm(x, torch.inf, 1),
    "batch_norm": lambda x: F.batch_norm(x, None, None, x[0], x[1], training=True),
    "argmax": lambda x: x.argmax(1),
    "argmin": lambda x: x.argmin(1),
}
for name, function in functions.items():
    for case, columns in [("control", 3), ("4 columns", 4)]:  # in blocks of 2, 2 and 0
        x = torch.arange(2.0 * columns).reshape(2, columns)
        dist.barrier()
        mesh = DeviceMesh.from_group(dist.new_group(timeout=timedelta(seconds=3)), "cpu")
        try:
            y = function(distribute_tensor(x, mesh, [Shard(1)]))
            end = "right" if columns == 3 and y.full_tensor().allclose(function(x)) else "returns"
        except (IndexError, RuntimeError) as error:
            end = "waits" if "gloo" in str(error) else f"raises {type(error).__name__}"
        print(f"{name}, {case}: {end} (rank {mesh.get_rank()})")
