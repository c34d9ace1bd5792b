"""A dumped case as a list of steps that PyTorch can run."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from . import ops, rankwise
from .dump import WHOLE, Dump, Key
from .layout import (
    MAX_DIMENSIONS,
    Block,
    Json,
    Layout,
    inherited_layouts,
    rank_grid,
    single_rank,
    stated_layout,
)


@dataclass
class Step:
    op: str
    params: Json
    inputs: list[str]
    outputs: list[str]
    grids: list[rankwise.Grid] = field(default_factory=list)  # a collective's source and dest
    blocks: dict[int, Block] = field(default_factory=dict)  # halo_exchange's

    def run(
        self, keys: list[Key], operands: list[Tensor], in_float64: bool = True
    ) -> dict[Key, Tensor]:
        if self.op in rankwise.COLLECTIVES:
            x = {rank: tensor for (_, rank), tensor in zip(keys, operands, strict=True)}
            y = rankwise.collective(self.op, self.params, x, *self.grids)
        elif self.op == "halo_exchange":
            mode = self.params.get("padding_mode", "zeros")
            y = {r: rankwise.read_block(operands[0], b, mode) for r, b in self.blocks.items()}
        elif self.op == "cast" and in_float64:
            y = {WHOLE: ops.rounded(operands[0], self.params["dtype"])}
        else:
            results = ops.apply(self.op, self.params, operands)
            return {(name, WHOLE): t for name, t in zip(self.outputs, results, strict=True)}
        return {(self.outputs[0], rank): tensor for rank, tensor in y.items()}


def _stated_steps(dump: Dump) -> list[Step]:
    case = dump.scenario
    if "steps" in case:
        return [Step(s["op"], dict(s.get("params", {})), s["in"], s["out"]) for s in case["steps"]]
    order = [*ops.OPERAND_ORDER, *(f"x{i}" for i in range(len(dump.tensors)))]
    inputs = [name for name in order if name in dump.tensors]
    outputs = [name for name in ops.OUTPUT_ORDER if name in dump.tensors]
    return [Step(case["op"], dict(case.get("params", {})), inputs, outputs)]


class Program:
    def __init__(self, dump: Dump) -> None:
        self.dump = dump
        self.steps = _stated_steps(dump)
        made = [name for step in self.steps for name in step.outputs]
        self.used = {name for step in self.steps for name in step.inputs}
        self.inputs = [name for name in dump.tensors if name not in made]
        listed = dump.scenario.get("outputs") if "steps" in dump.scenario else None
        self.outputs = list(listed or (name for name in made if name not in self.used))
        self.reaching_a_gradient = self._reaching_a_gradient()
        self._grids: dict[str, rankwise.Grid] = {}
        for step in self.steps:
            self._complete(step)

    def operand_keys(self, step: Step) -> list[Key]:
        return [key for name in step.inputs for key in self.dump.keys(name)]

    def inputs_with_gradient(self) -> list[str]:
        reached = set()
        for step in self.steps:
            flags = ops.differentiable(step.op, step.params, len(step.inputs))
            reached |= {name for name, flag in zip(step.inputs, flags, strict=True) if flag}
        wanted = (n for n in self.inputs if self.dump.stated(n).get("requires_grad", True))
        floats = (name for name in wanted if self.dump.dtype(name).is_floating_point)
        return [name for name in floats if name in reached and self.dump.backward]

    def _reaching_a_gradient(self) -> set[str]:
        """The tensors on a differentiable way to an output; none is, before an argmax."""
        reached = set(self.outputs)
        for step in reversed(self.steps):
            flags = ops.differentiable(step.op, step.params, len(step.inputs))
            if reached & set(step.outputs):
                reached |= {name for name, flag in zip(step.inputs, flags, strict=True) if flag}
        return reached

    def _stated_grid(self, name: str) -> rankwise.Grid:
        stated = self.dump.stated(name)
        return rank_grid(stated["partition"], stated.get("ranks"))

    def _layouts(self, name: str) -> list[Layout]:
        """A tensor's stated layout, or each one that it may have inherited.

        The report gives an inferred layout's blocks, but not its `split` or its order of ranks.
        """
        if (stated := self.dump.layout(name)) is not None:
            return [stated]
        case, entry = self.dump.scenario, self.dump.tensors[name]
        others = [self.dump.stated(other) for other in self.dump.tensors]
        others += [step["work"] for step in case.get("steps", []) if "work" in step]
        sources = (stated_layout(other, case, MAX_DIMENSIONS) for other in others)
        found = inherited_layouts(entry, [source for source in sources if source])
        return found or [single_rank(len(entry["shape"]))]

    def _complete(self, step: Step) -> None:
        x, y = step.inputs[0], step.outputs[0]
        if step.op in rankwise.COLLECTIVES:
            source = dest = self._grids[x] if x in self._grids else self._stated_grid(x)
            if step.op in rankwise.BETWEEN_GRIDS:
                dest = self._stated_grid(y)
            step.grids, self._grids[y] = [source, dest], dest
        elif step.op == "halo_exchange":
            shape = self.dump.tensors[x]["shape"]
            options = [rankwise.halo_blocks(step.params, lay, shape) for lay in self._layouts(x)]
            reported = {block["rank"]: Block.of(block) for block in self.dump.tensors[y]["blocks"]}
            step.blocks = reported if reported in options else options[0]
        elif "value" in step.params:
            value = torch.tensor(step.params["value"], dtype=torch.float64)
            step.params["value"] = value.to(self.dump.dtype(y)).double().item()
