"""PyTorch's own kernel for each case of a file, on the blocks that one of two ranks holds.

    mpirun -np 2 python torch_layers.py FILE

Prints {name: milliseconds} of the forward and the backward pass. The ranks exchange nothing, even
where a row is cut, so a distributed program on these kernels can only be slower.
"""

import ctypes
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_baseline import RANK, Step, median_ms

Json = dict[str, Any]


def block_of(tensor: Json, dtype: torch.dtype) -> Tensor:
    shape = list(tensor["shape"])
    for placement in tensor.get("placements", []):
        shape[int(placement.removeprefix("S"))] //= 2
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def layer_of(op: str, params: Json, x: Tensor) -> Callable[..., Tensor]:
    """A function of the inputs that the case states. A module has the weights that it does not."""
    width = x.shape[-1]
    if op == "bce_with_logits_loss":
        shares = torch.rand_like(x)
        return lambda logits: F.binary_cross_entropy_with_logits(logits, shares)
    if op == "cross_entropy":
        classes = torch.randint(width, x.shape[:1])
        return lambda logits: F.cross_entropy(logits, classes)
    if op == "attention":
        return lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=params["causal"])
    if op in ("softmax", "logsumexp"):
        return lambda rows: getattr(torch, op)(rows, params.get("axis", -1))
    modules: dict[str, Callable[[], torch.nn.Module]] = {
        "gelu": torch.nn.GELU,
        "silu": torch.nn.SiLU,
        "layer_norm": lambda: torch.nn.LayerNorm(width),
        "rms_norm": lambda: torch.nn.RMSNorm(width),
        "group_norm": lambda: torch.nn.GroupNorm(params["groups"], x.shape[1]),
        "batch_norm": lambda: (torch.nn.BatchNorm2d if x.ndim == 4 else torch.nn.BatchNorm1d)(
            x.shape[1], track_running_stats=False
        ),
    }
    functions: dict[str, Callable[..., Tensor]] = {"tanh": torch.tanh, "mul": torch.mul}
    layer: Callable[..., Tensor] = modules[op]().to(x.dtype) if op in modules else functions[op]
    return layer


def step_of(case: Json) -> Step:
    dtype = getattr(torch, case.get("dtype", "float32"))
    inputs = [block_of(tensor, dtype) for tensor in case["inputs"].values()]
    layer = layer_of(case["op"], case.get("params", {}), inputs[0])
    weights = list(layer.parameters()) if isinstance(layer, torch.nn.Module) else []
    dy = torch.randn_like(layer(*inputs))

    def step() -> None:
        torch.autograd.grad(layer(*inputs), inputs + weights, dy)

    return step


def keep_freed_memory() -> None:
    """As distop does. Otherwise PyTorch would be timed on zeroing fresh pages."""
    trim_threshold, most_mappings = -1, -4
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(trim_threshold, 2**31 - 1)
    mallopt(most_mappings, 0)


if __name__ == "__main__":
    keep_freed_memory()
    torch.set_num_threads(1)
    cases = json.loads(Path(sys.argv[1]).read_text())["cases"]
    times = {case["name"]: median_ms(step_of(case), 15) for case in cases}
    if RANK == 0:
        print(json.dumps(times))
