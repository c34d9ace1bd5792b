"""These raise on the rank that holds an empty block, and on no other, which may wait for it.

torchrun --standalone --nproc-per-node 2 dtensor_empty_blocks.py
"""

from datetime import timedelta

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.distributed.tensor import DeviceMesh, Shard, distribute_tensor

dist.init_process_group("gloo")
for name, function in {
    "amax": lambda x: x.amax(1),
    "amin": lambda x: x.amin(1),
    "max_of_all": lambda x: x.max(),
    "vector_norm": lambda x: torch.linalg.vector_norm(x, torch.inf, 1),
    "batch_norm": lambda x: F.batch_norm(x, None, None, training=True),
    "argmax": lambda x: x.argmax(1),
    "argmin": lambda x: x.argmin(1),
}.items():
    for case, x in [("control", torch.eye(2)), ("one column", torch.eye(2, 1))]:
        dist.barrier()
        mesh = DeviceMesh.from_group(dist.new_group(timeout=timedelta(seconds=2)), "cpu")
        try:
            y = function(distribute_tensor(x, mesh, [Shard(1)]))
            end = "right" if case == "control" and y.full_tensor().allclose(function(x)) else "returns"
        except (IndexError, RuntimeError) as error:
            end = "waits" if "Timed out" in str(error) else f"raises {type(error).__name__}"
        print(f"{name}, {case}: {end} (rank {mesh.get_rank()})")
