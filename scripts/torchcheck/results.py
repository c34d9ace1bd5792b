"""Plays the other program of `distop check`: writes PyTorch's own results, and spoils them."""

import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from . import ops
from .bounds import unit
from .dump import WHOLE, Dump, Key
from .layout import Block, Json
from .program import Program

_SPOILED_BY = 1e-3
_NEUTRAL = {"sum": 0.0, "max": -torch.inf, "min": torch.inf, "logsumexp": -torch.inf}


@dataclass(frozen=True)
class Written:
    """A result file that holds real float32 values, not a neutral summand."""

    path: Path
    tensor: str
    ranks: list[int]  # those to blame: its own, or for a partial tensor every holder of its block
    indices: list[list[int]]  # in the tensor, by dimension
    rms: float
    elements: int  # of the whole tensor
    weight: int = 1  # the number of summands that it is averaged with


def compute(dump: Dump) -> dict[tuple[Key, bool], Tensor]:
    """The outputs and the inputs' gradients, computed end to end in their own dtypes."""
    results = _compute(dump, widened=False)
    # A gradient that is stated wider than its tensor, or than a copy of that, must be summed so.
    if any(unit(dump.dtype(name, gradient=True)) < unit(dump.dtype(name)) for name in dump.tensors):
        for (key, gradient), result in _compute(dump, widened=True).items():
            if gradient and "dtype" in dump.stated(key[0]).get("grad", {}):
                results[key, gradient] = result
    return results


def _compute(dump: Dump, widened: bool) -> dict[tuple[Key, bool], Tensor]:
    program = Program(dump)
    keys = [key for name in program.inputs for key in dump.keys(name)]
    values = {}
    for key in keys:
        dtype = dump.dtype(key[0])
        value = dump.load(key).to(torch.float64 if widened else dtype)
        values[key] = value.clone().requires_grad_(dtype.is_floating_point)
    for step in program.steps:
        operands = program.operand_keys(step)
        values.update(step.run(operands, [values[key] for key in operands], widened))
    outputs = [key for name in program.outputs for key in dump.keys(name)]
    results = {(key, False): values[key].detach() for key in outputs}
    wanted = [key for key in keys if dump.has_gradient(key[0])]
    if wanted:
        incoming = [
            dump.load(key, gradient=True).to(values[key].dtype)
            if dump.has_gradient(key[0])
            else None
            for key in outputs
        ]
        leaves = [values[key] for key in wanted]
        gradients = ops.pull_back([values[key] for key in outputs], incoming, leaves)
        results.update(
            {
                (key, True): g.to(dump.dtype(key[0], gradient=True))
                for key, g in zip(wanted, gradients, strict=True)
            }
        )
    return results


def write(dump: Dump, results: dict[tuple[Key, bool], Tensor]) -> list[Written]:
    written = []
    for ((name, rank), gradient), result in results.items():
        value = result.float() if result.dtype == torch.bfloat16 else result
        entry = dump.entry(name, gradient)
        reduce = entry.get("reduce", "sum")
        rms = float(value.double().square().mean().sqrt())
        blocks = [block for block in entry["blocks"] if rank in (WHOLE, block["rank"])]
        parts = len({block.get("part", 0) for block in blocks})
        for block in blocks:
            own = Block.of(block) if rank == WHOLE else Block(tuple(((0, n),) for n in value.shape))
            path = dump.folder / "results" / dump.path((name, block["rank"]), gradient).name
            data = value[own.selector]
            neutral = block.get("part", 0) != 0 and reduce != "avg"
            held = torch.full_like(data, _NEUTRAL[reduce]) if neutral else data
            np.save(path, held.contiguous().numpy())
            is_fine = result.dtype == torch.float32 == dump.dtype(name)
            if is_fine and not neutral and data.numel() and 0 < rms < torch.inf:
                sharers = [b for b in blocks if Block.of(b) == own] if parts > 1 else [block]
                ranks = [b["rank"] for b in sharers]
                weight = parts if reduce == "avg" else 1
                tensor = "d" * gradient + name
                written.append(
                    Written(path, tensor, ranks, own.indices, rms, value.numel(), weight)
                )
    return written


def spoil(target: Written, rng: random.Random) -> list[int]:
    """Moves one element by 0.1% of its tensor's rms, and returns its index in the tensor."""
    data = np.load(target.path)
    local = tuple(rng.randrange(n) for n in data.shape)
    data[local] += _SPOILED_BY * target.rms * target.weight
    np.save(target.path, data)
    return [indices[i] for indices, i in zip(target.indices, local, strict=True)]


def is_below_resolution(report: Json, target: Written) -> bool:
    """Whether distop says that it could not see so small an error, or anything, in that tensor."""
    (check,) = (c for c in report["checks"] if c["tensor"] == target.tensor and "subject" not in c)
    resolution = float(check["resolution"])
    is_zero = resolution == 0 and check["max_abs_error"] > 0
    size = _SPOILED_BY / target.elements**0.5
    return bool(check["passed"] and (is_zero or size < resolution))


def located(report: Json, target: Written, index: list[int]) -> bool:
    return any(
        check["tensor"] == target.tensor
        and check["worst"]["rank"] in target.ranks
        and check["worst"]["index"] == index
        for check in report.get("checks", [])
        if "worst" in check
    )
