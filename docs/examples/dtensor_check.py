"""Takes every dumped case through PyTorch's DTensor, and saves what each rank ends up with.

    distop --scenario dtensor.json --dump dump
    python dtensor_check.py dump
    distop check --against dump

The tensors of a case share one mesh, on ranks 0..n-1, that cuts as `torch.chunk` does. To judge
an op of your own, add it to `forward`.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
import torch.multiprocessing as mp
import torch.nn.functional as F
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

Json = dict[str, Any]


def forward(op: str, params: Json, inputs: dict[str, DTensor]) -> Any:
    x = inputs["x"]
    if op == "linear":
        return F.linear(x, inputs["w"], inputs.get("b"))
    if op == "mean":
        return x.mean(dim=params.get("axis"), keepdim=params.get("keep_dim", False))
    if op == "conv":
        window = {key: params[key] for key in ("stride", "padding", "dilation") if key in params}
        return F.conv2d(x, inputs["w"], inputs.get("b"), **window)
    raise ValueError(f"add {op} to forward()")


def placements(tensor: Json, is_gradient: bool) -> list[Placement]:
    """A gradient is complete on every rank along an axis where its tensor is partial."""
    result: list[Placement] = []
    for axis in range(len(tensor["mesh"])):
        if axis in tensor["dims_mapping"]:
            result.append(Shard(tensor["dims_mapping"].index(axis)))
        elif axis in tensor["partial"] and not is_gradient:
            result.append(Partial(tensor["reduce"]))
        else:
            result.append(Replicate())
    return result


def run_case(folder: Path, rank: int) -> None:
    case = json.loads((folder / "case.json").read_text())
    tensors, dtype = case["tensors"], getattr(torch, case["dtype"])
    mesh = init_device_mesh("cpu", tuple(tensors["x"]["mesh"]))

    def load(name: str, tensor: Json, is_gradient: bool = False) -> DTensor:
        block = torch.from_numpy(np.load(folder / f"{name}.rank{rank}.npy")).to(dtype)
        whole = torch.empty(tensor["shape"], device="meta")
        layout = placements(tensor, is_gradient)
        return DTensor.from_local(block, mesh, layout, shape=whole.shape, stride=whole.stride())

    def save(name: str, result: DTensor) -> None:
        block = result.to_local().detach().double().numpy()
        np.save(folder / "results" / f"{name}.rank{rank}.npy", block)
        if rank == 0:
            print(f"{case['name']}: {name} is {', '.join(map(str, result.placements))}")

    inputs = {name: load(name, tensor) for name, tensor in tensors.items() if name != "y"}
    for name, value in inputs.items():
        value.requires_grad_((folder / f"d{name}.npy").exists())
    y = forward(case["op"], case["scenario"].get("params", {}), inputs)
    save("y", y)
    if y.requires_grad:
        y.backward(load("dy", tensors["y"], is_gradient=True))
    for name, value in inputs.items():
        if isinstance(value.grad, DTensor):
            save(f"d{name}", value.grad)


def run_rank(rank: int, ranks: int, store: str, folders: list[Path]) -> None:
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=ranks)
    for folder in folders:
        run_case(folder, rank)
    dist.barrier()
    dist.destroy_process_group()


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: python dtensor_check.py DUMP_DIR")
    groups: dict[int, list[Path]] = {}
    for path in sorted(Path(sys.argv[1]).glob("*/case.json")):
        groups.setdefault(json.loads(path.read_text())["world_size"], []).append(path.parent)
    if not groups:
        sys.exit(f"{sys.argv[1]} holds no dumped case: write some with distop --dump")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    for ranks, folders in groups.items():
        with tempfile.TemporaryDirectory() as scratch:
            mp.spawn(run_rank, args=(ranks, f"{scratch}/store", folders), nprocs=ranks)


if __name__ == "__main__":
    main()
