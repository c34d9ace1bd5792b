#!/usr/bin/env python3
"""Write tests/data/torch_values.json: tiny cases with PyTorch's float64 outputs and gradients."""

import argparse
import json
import math
import random
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torchcheck import ops, rankwise
from torchcheck.layout import Json, rank_grid, stated_layout


@dataclass(frozen=True)
class Operand:
    """Values are multiples of 1 / `steps`, from `low` to `high`."""

    shape: list[int]
    low: float = -2
    high: float = 2
    steps: int = 100

    def draw(self, rng: random.Random) -> Tensor:
        low, high = round(self.low * self.steps), round(self.high * self.steps)
        values = [rng.randint(low, high) / self.steps for _ in range(math.prod(self.shape))]
        return torch.tensor(values, dtype=torch.float64).reshape(self.shape)


Case = tuple[str, Json, list[Operand]]


def tied(*shape: int) -> Operand:
    return Operand(list(shape), -1, 1, steps=1)


def probability(*shape: int) -> Operand:
    return Operand(list(shape), 0.05, 0.95)


def indices(below: int, *shape: int) -> Operand:
    return Operand(list(shape), 0, below - 1, steps=1)


def case(op: str, *operands: list[int] | Operand, **params: object) -> Case:
    return op, params, [o if isinstance(o, Operand) else Operand(o) for o in operands]


def convolutions() -> list[Case]:
    image, kernel = [1, 1, 3, 4], [1, 1, 2, 3]
    modes = ("zeros", "reflect", "replicate", "circular")
    return [
        case("conv", [2, 2, 5], [3, 2, 3], [3], stride=2, padding=1),
        case("conv", [1, 4, 4], [4, 2, 2], [4], groups=2),
        case("conv", [1, 1, 5, 4], [2, 1, 2, 2], [2], dilation=[2, 1], stride=[1, 2]),
        case("conv", [1, 1, 3, 2, 3], [1, 1, 2, 2, 2], bias=False, padding="valid"),
        case("conv", [1, 1, 6], [1, 1, 4], [1], padding="same"),
        case("conv", [1, 1, 6], [1, 1, 2], [1], padding="same", dilation=3, padding_mode="reflect"),
        case("conv", image, kernel, [1], padding=[[0, 1], [2, 0]]),
        *(case("conv", image, kernel, [1], padding=[1, 2], padding_mode=m) for m in modes),
        case("conv", image, kernel, [1], padding=[1, 2], padding_mode=["zeros", "circular"]),
        case("conv_transpose", [2, 2, 3], [2, 3, 3], [3], stride=2, padding=1, output_padding=1),
        case("conv_transpose", [1, 4, 3], [4, 1, 2], [2], groups=2, dilation=2),
        case("conv_transpose", [1, 1, 2, 3], [1, 2, 2, 2], bias=False, stride=[3, 1]),
    ]


def pools() -> list[Case]:
    window: Json = {"kernel_size": 3, "stride": 2, "padding": 1}
    return [
        case("max_pool", [1, 2, 7], kernel_size=2),
        case("max_pool", [1, 1, 4, 6], ceil_mode=True, **window),
        case("max_pool", [1, 1, 8], kernel_size=2, stride=1, dilation=3),
        case("max_pool", tied(1, 1, 4, 4), kernel_size=2, stride=1),
        case("max_pool", [1, 1, 5], kernel_size=2, padding=1, ceil_mode=True),
        case("avg_pool", [1, 1, 4, 5], **window),
        case("avg_pool", [1, 1, 4, 5], count_include_pad=False, **window),
        case("avg_pool", [1, 2, 6], ceil_mode=True, **window),
        case("avg_pool", [1, 2, 6], ceil_mode=True, count_include_pad=False, **window),
        case("avg_pool", [1, 1, 2, 3, 4], kernel_size=2, ceil_mode=True),
    ]


def movements() -> list[Case]:
    modes = ("reflect", "replicate", "circular")
    return [
        case("upsample", [1, 1, 2, 3], scale_factor=2),
        case("upsample", [1, 1, 7], scale_factor=1.3),
        case("upsample", [1, 1, 5, 3], size=[3, 5], mode="nearest"),
        case("upsample", [1, 2, 5], scale_factor=1.5, mode="linear"),
        case("upsample", [1, 1, 3, 5], size=[5, 3], mode="linear"),
        case("upsample", [1, 1, 3, 3], size=[4, 5], mode="linear", align_corners=True),
        case("upsample", [1, 1, 2, 2, 4], scale_factor=[1.5, 2, 0.75], mode="linear"),
        case("pad", [2, 3], padding=[[1, 0], [1, 2]], value=0.5),
        case("pad", [2, 5], padding=[[-2, 1]]),
        *(case("pad", [3, 3], padding=[[1, 0], [2, 1]], padding_mode=m) for m in modes),
        case("pad", [3, 3], padding=[[1, 1], [2, 1]], padding_mode=["zeros", "circular"], value=2),
        case("cast", [2, 3], dtype="float64"),
        case("repartition", [2, 3]),
        case("permute", [2, 3, 2], perm=[2, 0, 1]),
        case("concat", [2, 1], [2, 3], [2, 2], axis=-1),
        case("slice", [2, 6], axis=1, start=1, stop=-2),
        case("reshape", [2, 3, 2], shape=[-1, 4]),
        case("roll", [2, 5], shift=-7, axis=1),
        case("roll", [3, 4], shift=[1, 2, 1], axis=[0, -1, 0]),
        case("roll", [2, 3], shift=2),
    ]


def products() -> list[Case]:
    return [
        case("linear", [2, 2, 3], [2, 3], [2]),
        case("linear", [3], [2, 3], bias=False),
        case("matmul", [2, 1, 2, 3], [3, 3, 2]),
        case("matmul", [3], [2, 3, 2]),
        case("matmul", [2, 2, 3], [3]),
        case("matmul", [4], [4]),
        case("matmul", [3, 2], [3, 4], transpose_a=True),
        case("matmul", [2, 3, 2], [4, 3], transpose_a=True, transpose_b=True),
        case("add", [2, 1, 3], [2, 1]),
        case("mul", [2, 1, 3], [2, 1]),
        case("sub", [2, 1, 3], [2, 1]),
        case("div", [2, 1, 3], probability(2, 1)),
        case("where", indices(2, 4, 1), [3], [4, 3]),
        case("scale", [4], factor=-0.3),
        case("einsum", [2, 3], equation="ij->j"),
        case("einsum", [2, 2, 3], [2, 3, 2], equation="bik,bkj->jbi"),
        case("einsum", [2, 2, 3], [1, 3], equation="...k,...k->..."),
        case("einsum", [2, 3], [3, 2], [2, 4], [2], equation="ij,jk,kl,m->li"),
    ]


def reductions() -> list[Case]:
    return [
        case("sum", [2, 3, 2], axis=[0, -1]),
        case("sum", [2, 3], axis=0, reduce_all=True),
        case("mean", [2, 3, 2], axis=1, keep_dim=True),
        case("mean", [2, 3]),
        case("max", tied(3, 5), axis=1),
        case("min", tied(3, 4), keep_dim=True),
        case("logsumexp", [3, 4], axis=0),
        case("logsumexp", Operand([2, 3], 998, 1002), axis=-1),
        case("cumsum", [2, 5]),
        case("cumsum", [3, 2, 2], axis=0),
        case("argmax", tied(3, 6), axis=1),
        case("argmax", tied(3, 4), keep_dim=True),
        case("vector_norm", [2, 3]),
        case("vector_norm", tied(3, 4), p=1, axis=0),
        case("vector_norm", tied(3, 4), p="inf", axis=[-1], keep_dim=True),
    ]


def layers() -> list[Case]:
    return [
        case("relu", tied(8)),
        case("gelu", [8]),
        case("gelu", [8], approximate="tanh"),
        *(case(op, [8]) for op in ("tanh", "sigmoid", "silu", "exp")),
        *(case(op, probability(8)) for op in ("log", "sqrt")),
        case("softmax", [2, 4]),
        case("softmax", [3, 2, 2], axis=0),
        case("layer_norm", [2, 4], [4], [4]),
        case("layer_norm", [2, 2, 3], [2, 3], [2, 3], begin_norm_axis=1, eps=0.1),
        case("layer_norm", [2, 4], affine=False),
        case("batch_norm", [3, 2, 2], [2], [2]),
        case("batch_norm", [4, 2], affine=False, eps=0.1),
        case("batch_norm", [2, 2, 3], [2], [2], momentum=0.1),
        case("batch_norm", [2, 2, 3], [2], [2], [2], probability(2), training=False),
        case("rms_norm", [2, 4], [4]),
        case("rms_norm", [2, 2, 3], begin_norm_axis=1, eps=0.1, affine=False),
        case("group_norm", [2, 6, 2], [6], [6], groups=2),
        case("group_norm", [2, 4], groups=1, affine=False, eps=0.1),
        case("instance_norm", [2, 2, 3]),
        case("instance_norm", [1, 2, 2, 2], [2], [2], affine=True),
        case("embedding", indices(4, 2, 4), [5, 2]),
        case("embedding", indices(3, 8), [3, 2], padding_idx=-2),
        case("rope", [1, 2, 3, 4]),
        case("rope", [2, 1, 3, 6], indices(50, 3), base=100, interleaved=True),
        case("attention", [2, 1, 2, 3], [2, 1, 3, 3], [2, 1, 3, 2]),
        case("attention", [1, 4, 3, 2], [1, 2, 4, 2], [1, 2, 4, 2], causal=True, scale=-0.7),
        case("attention", [1, 1, 6, 2], [1, 1, 3, 2], [1, 1, 3, 1], window=2),
        case("attention", *[[1, 1, 7, 2]] * 3, documents=[4, 0, 3], window=3, causal=True),
    ]


def losses() -> list[Case]:
    weighted = ([6, 3], indices(3, 6), probability(3))
    return [
        case("l1_loss", tied(2, 4), tied(2, 4)),
        case("mse_loss", [2, 3], [2, 3], reduction="sum"),
        case("poisson_nll_loss", [2, 3], Operand([2, 3], 0, 3), reduction="none"),
        case("bce_loss", probability(2, 3), probability(2, 3)),
        case("bce_with_logits_loss", [2, 3], probability(2, 3), reduction="none"),
        case("kl_div_loss", [2, 3], probability(2, 3), reduction="batchmean"),
        case("kl_div_loss", [2, 3], Operand([2, 3], 0, 1, steps=2), reduction="sum"),
        case("cross_entropy", [6, 3], indices(3, 6), ignore_index=1),
        case("cross_entropy", [2, 3, 2], indices(3, 2, 2), axis=1, reduction="none"),
        case("cross_entropy", [3, 4], indices(4, 3), label_smoothing=0.2, reduction="sum"),
        case("cross_entropy", *weighted),
        case("cross_entropy", *weighted, label_smoothing=0.1, ignore_index=0),
    ]


def collectives() -> list[Json]:
    def on(op: str, grid: list[int], shape: list[int], **params: object) -> Json:
        x = {"local_shape": shape, "partition": grid}
        return {"op": op, "params": params, "inputs": {"x": x}}

    def between(op: str, source: list[int], dest: list[int], **params: object) -> Json:
        return {**on(op, source, [2], **params), "outputs": {"y": {"partition": dest}}}

    return [
        on("all_gather", [2, 2], [1, 2], axis=-1, over=0),
        on("gather", [2, 3], [2], root=1, over=[1]),
        on("reduce_scatter", [3], [2, 4], axis=1),
        on("scatter", [3], [2, 2], root=2),
        on("all_to_all", [2], [3, 2], concat_axis=1),
        on("all_to_all", [3], [4]),
        *(on("all_reduce", [3, 2], [4], reduce=r, over=0) for r in ("sum", "avg", "max", "min")),
        between("broadcast", [3], [2, 3]),
        between("broadcast", [1, 2], [2, 3], transpose_src=True),
        between("sum_reduce", [2, 3], [2, 1]),
        between("sum_reduce", [2, 3], [3, 1], transpose_dest=True),
    ]


def halos() -> list[Json]:
    def of(x: Json, **params: object) -> Json:
        return {"op": "halo_exchange", "params": params, "inputs": {"x": x}}

    plane = {"shape": [3, 4], "partition": [2, 2]}
    line = {"shape": [11], "partition": [3]}
    chunks = {"shape": [10], "mesh": [2, 2], "placements": ["S0", "S0"]}
    modes = ("zeros", "reflect", "replicate", "circular")
    return [
        *(of(plane, halo=[[1, 0], [1, 2]], padding_mode=mode) for mode in modes),
        of({"shape": [2], "mesh": [3], "placements": ["S0"]}, halo=1),
        of(line, kernel_size=3, stride=2, padding=2),
        of(line, kernel_size=2, dilation=3),
        of({**line, "sizes": [[1, 7, 3]]}, kernel_size=4, padding="same"),
        of(plane, kernel_size=[3], stride=[2]),
        of(chunks, kernel_size=2, stride=2),
        of({**chunks, "split": "balanced"}, kernel_size=4),
        of(plane, halo=[[1, 1], [1, 2]], padding_mode=["replicate", "circular"]),
        of({**line, "split": "zigzag"}, halo=[[2, 1]]),
        of({**line, "split": "cyclic(2)"}, kernel_size=3, padding=1, padding_mode="circular"),
        of({**line, "split": "zigzag"}, kernel_size=2, stride=1),
        of({**chunks, "placements": ["_S(0, 3)", "S0"]}, kernel_size=3),
    ]


def encode(tensor: Tensor) -> Json:
    return {"shape": list(tensor.shape), "values": tensor.flatten().tolist()}


def evaluate(op: str, params: Json, operands: list[Operand]) -> Json:
    # A seed per case keeps its values the same when others are added.
    rng = random.Random(json.dumps([op, params, [o.shape for o in operands]]))
    inputs = [operand.draw(rng).requires_grad_() for operand in operands]
    outputs = ops.apply(op, params, inputs)
    dy = Operand(list(outputs[0].shape)).draw(rng)
    gradients = ops.pull_back(outputs[:1], [dy], inputs)
    flags = ops.differentiable(op, params, len(inputs))
    return {
        "op": op,
        "params": params,
        "inputs": [encode(tensor) for tensor in inputs],
        "dy": encode(dy),
        "outputs": [encode(tensor) for tensor in outputs],
        "gradients": [encode(g) if f else None for g, f in zip(gradients, flags, strict=True)],
    }


def evaluate_rankwise(scenario: Json) -> Json:
    """A rank-wise tensor is the list of its holders' arrays, in the order of its grid."""
    rng = random.Random(json.dumps(scenario))
    op, params, x = scenario["op"], scenario["params"], scenario["inputs"]["x"]
    if op == "halo_exchange":
        leaves = [Operand(x["shape"]).draw(rng).requires_grad_()]
        layout = stated_layout(x, scenario, len(x["shape"]))
        assert layout is not None
        blocks = rankwise.halo_blocks(params, layout, x["shape"]).values()
        mode = params.get("padding_mode", "zeros")
        ys = [rankwise.read_block(leaves[0], block, mode) for block in blocks]
    else:
        source = rank_grid(x["partition"], None)
        dest = rank_grid(scenario.get("outputs", {"y": x})["y"]["partition"], None)
        shape = x["local_shape"]
        operand = tied(*shape) if params.get("reduce") in ("max", "min") else Operand(shape)
        leaves = [operand.draw(rng).requires_grad_() for _ in range(source.size)]
        by_rank = rankwise.collective(op, params, dict(enumerate(leaves)), source, dest)
        ys = [by_rank[rank] for rank in sorted(by_rank)]
    dys = [Operand(list(y.shape)).draw(rng) for y in ys]
    return {
        "op": op,
        "params": params,
        "scenario": scenario,
        "inputs": [[encode(leaf) for leaf in leaves]],
        "dy": [encode(dy) for dy in dys],
        "outputs": [[encode(y) for y in ys]],
        "gradients": [[encode(g) for g in ops.pull_back(ys, [*dys], leaves)]],
    }


def main() -> None:
    default = Path(__file__).resolve().parents[1] / "tests" / "data" / "torch_values.json"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=default)
    out = parser.parse_args().out
    torch.set_num_threads(1)
    families = (convolutions, pools, movements, products, reductions, layers, losses)
    entries = [evaluate(*one) for family in families for one in family()]
    entries += [evaluate_rankwise(scenario) for scenario in (*collectives(), *halos())]
    lines = (json.dumps(entry, separators=(",", ":"), allow_nan=False) for entry in entries)
    out.write_text("[\n" + ",\n".join(lines) + "\n]\n")
    print(f"wrote {len(entries)} cases to {out}")


if __name__ == "__main__":
    main()
