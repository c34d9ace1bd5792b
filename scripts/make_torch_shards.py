#!/usr/bin/env python3
"""Write tests/data/torch_shards.json: the blocks that PyTorch's _StridedShard gives real ranks."""

import itertools
import json
import math
import os
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Placement, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard

MESHES = [(2,), (3,), (4,), (2, 2), (2, 3), (3, 2)]
LENGTHS = range(1, 21)


def layouts_on(axes: int) -> list[tuple[Placement, ...]]:
    if axes == 1:
        return [(_StridedShard(0, split_factor=factor),) for factor in (1, 2, 3, 4, 7)]
    choices = [Shard(0), *(_StridedShard(0, split_factor=factor) for factor in (2, 3))]
    return list(itertools.product(choices, repeat=axes))[1:]


def record(rank: int, shape: tuple[int, ...], folder: str) -> None:
    """Saves a line for each layout: by length and by rank, the indices that it holds."""
    ranks = math.prod(shape)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=ranks)
    mesh = init_device_mesh("cpu", shape)
    lines = []
    for placements in layouts_on(len(shape)):
        # Each rank cuts its own copy, since PyTorch cannot scatter all uneven strided shards.
        tensors = (
            distribute_tensor(torch.arange(n), mesh, placements, src_data_rank=None)
            for n in LENGTHS
        )
        by_rank: list[list[list[int]]] = [[] for _ in range(ranks)]
        dist.all_gather_object(by_rank, [tensor.to_local().tolist() for tensor in tensors])
        held = list(zip(*by_rank, strict=True))
        entry = {"mesh": shape, "placements": str(placements), "held": held}
        lines.append(json.dumps(entry, separators=(",", ":")))
    if rank == 0:
        Path(folder, "lines").write_text(",\n".join(lines))
    dist.destroy_process_group()


def main() -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    parts = []
    for shape in MESHES:
        with tempfile.TemporaryDirectory() as folder:
            mp.spawn(record, args=(shape, folder), nprocs=math.prod(shape))
            parts.append(Path(folder, "lines").read_text())
    out = Path(__file__).resolve().parents[1] / "tests" / "data" / "torch_shards.json"
    out.write_text("[\n" + ",\n".join(parts) + "\n]\n")
    print(f"wrote the blocks of PyTorch {torch.__version__} to {out}")


if __name__ == "__main__":
    main()
