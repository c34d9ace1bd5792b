"""The all-reduce works on a contiguous copy and returns the original. So a tensor that is not
contiguous is not summed, and neither is such a gradient.

torchrun --standalone --nproc-per-node 2 megatron_all_reduce.py
"""

import torch
import torch.distributed as dist
from megatron.core.tensor_parallel import mappings

dist.init_process_group("gloo")
group = dist.group.WORLD
for case, laid_out in [("control", torch.clone), ("transposed", torch.t)]:
    y = mappings.reduce_from_tensor_model_parallel_region(laid_out(torch.ones(2, 2)), group)
    x = torch.zeros(2, 2, requires_grad=True)
    mappings.copy_to_tensor_model_parallel_region(x, group).backward(laid_out(torch.ones(2, 2)))
    for name, got in [
        ("reduce_from_tensor_model_parallel_region", y),
        ("copy_to_tensor_model_parallel_region", x.grad),
    ]:
        verdict = "right" if got.eq(2).all() else "wrong"
        if dist.get_rank() == 0:
            print(f"{name}, {case}: {verdict} (1 + 1 = {got[0, 0]})")
