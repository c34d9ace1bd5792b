"""Recomputes a dumped case in float64 and compares every rank's files with the result."""

from dataclasses import dataclass

import torch
from torch import Tensor

from . import bounds, ops
from .dump import WHOLE, Dump, Key, combine
from .layout import Block, layout_faults
from .program import Program, Step

_RANDOM_PROBES = 6


@dataclass
class Estimate:
    value: Tensor
    error: Tensor


def _largest(t: Tensor) -> float:
    return float(t.nan_to_num(neginf=0).abs().max()) if t.numel() else 0.0


def _floor(*dtypes: torch.dtype) -> Tensor:
    return torch.tensor(max(map(bounds.underflow, dtypes)), dtype=torch.float64)


class Judge:
    def __init__(self, dump: Dump) -> None:
        self.dump = dump
        self.program = Program(dump)
        self.faults: list[str] = []
        self._gradients: dict[Key, Estimate] = {}

    def run(self) -> list[str]:
        self._check_layouts()
        self._check_given()
        for step in self.program.steps if not self.faults else []:
            self._check_step(step)
        self._check_gradients()
        return self.faults

    def _check_layouts(self) -> None:
        dump = self.dump
        for name, entry in dump.tensors.items():
            if entry.get("rankwise"):
                continue
            self.faults += [f"{name}: {f}" for f in layout_faults(entry, dump.layout(name))]
            if "grad" in entry:
                layout = dump.layout(name, gradient=True)
                self.faults += [f"d{name}: {f}" for f in layout_faults(entry["grad"], layout)]
        for step in self.program.steps:
            blocks = dump.tensors[step.outputs[0]]["blocks"]
            if step.blocks and {b["rank"]: Block.of(b) for b in blocks} != step.blocks:
                self.faults.append(f"halo blocks are {blocks}, the rules give {step.blocks}")

    def _check_given(self) -> None:
        """Blocks of inputs and of incoming gradients are slices of the whole tensors."""
        given = [(name, False) for name in self.program.inputs]
        leaves = (name for name in self.program.outputs if name not in self.program.used)
        given += [(name, True) for name in leaves if self.dump.has_gradient(name)]
        for name, gradient in given:
            if not self.dump.tensors[name].get("rankwise"):
                whole = self.dump.load((name, WHOLE), gradient)
                self._compare((name, WHOLE), gradient, Estimate(whole, torch.zeros_like(whole)))

    def _held(self, key: Key, gradient: bool, replica: int = 0) -> Estimate:
        """What the ranks hold, and how far combining its summands in the dtype may move it."""
        stack = self.dump.summands(key, gradient, replica)
        reduce = self.dump.entry(key[0], gradient).get("reduce", "sum")
        if len(stack) == 1:
            return Estimate(stack[0], torch.zeros_like(stack[0]))
        value = combine(stack, reduce)
        if reduce in ("max", "min"):
            return Estimate(value, torch.zeros_like(value))
        if reduce == "logsumexp":
            size = 1 + value.abs()
        elif reduce == "avg":
            size = stack.abs().mean(0)
        else:
            size = stack.abs().sum(0) * ((stack != 0).sum(0) > 1)
        size = size.nan_to_num(0, 0, 0)  # A mask stays one.
        dtype = self.dump.dtype(key[0], gradient)
        return Estimate(
            value, len(stack) * (bounds.unit(dtype) * size + (size > 0) * _floor(dtype))
        )

    def _dtype(self, step: Step) -> torch.dtype:
        return self.dump.dtype(step.inputs[ops.main_operand(step.op)])

    def _gradient_dtypes(self, name: str) -> list[torch.dtype]:
        """The one that it is made in, and the one that it is held in."""
        return [self.dump.dtype(name), self.dump.dtype(name, gradient=True)]

    def _operand(self, key: Key) -> Estimate:
        held = self._held(key, gradient=False)
        if key[0] in self.program.inputs and key[1] == WHOLE:
            whole = self.dump.load(key)
            if torch.equal(whole, held.value):  # the summands add up exactly
                return Estimate(whole, torch.zeros_like(whole))
        return held

    def _compare(self, key: Key, gradient: bool, want: Estimate) -> None:
        label = self.dump.path(key, gradient).stem
        rounded = want.value
        for dtype in self._gradient_dtypes(key[0]) if gradient else [self.dump.dtype(key[0])]:
            rounded = rounded.to(dtype).double()
        for replica in range(self.dump.replicas(key, gradient)):
            got = self._held(key, gradient, replica)
            if got.value.shape != want.value.shape:
                self.faults.append(f"{label}: shape {got.value.shape}, not {want.value.shape}")
                return
            allowed = want.error + got.error
            good = ((got.value - want.value).abs() <= allowed) & want.value.isfinite()
            good |= got.value == want.value
            good |= rounded.isinf() & (got.value == rounded)
            good |= got.value.isnan() & want.value.isnan()
            # Where a term is infinite, the order of operations decides between infinity and NaN.
            good |= allowed.isinf() & ~got.value.isfinite() & ~want.value.isfinite()
            if not good.all():
                at = tuple((~good).nonzero()[0].tolist())
                self.faults.append(
                    f"{label}{list(at)}, replica {replica}: got {got.value[at]:.9g}, PyTorch has "
                    f"{want.value[at]:.9g} ± {allowed[at]:.3g} "
                    f"({int((~good).sum())} of {good.numel()} differ)"
                )
                return

    def _incoming(self, key: Key, y: Tensor) -> Tensor:
        if not self.dump.has_gradient(key[0]):
            return torch.zeros_like(y)
        return self._held(key, gradient=True).value

    def _evaluate(self, step: Step, values: list[Tensor]) -> tuple[list[Key], list[Tensor]]:
        """A step's output keys, and its outputs followed by its operands' gradients."""
        leaves = [value.clone().requires_grad_() for value in values]
        made = step.run(self.program.operand_keys(step), leaves)
        outputs = {key: y.double() for key, y in made.items()}
        sent = self.program.reaching_a_gradient
        incoming = [self._incoming(k, y) if k[0] in sent else None for k, y in outputs.items()]
        gradients = ops.pull_back(list(outputs.values()), incoming, leaves)
        return list(outputs), [*(y.detach() for y in outputs.values()), *gradients]

    def _inherited(self, step: Step, operands: list[Estimate], exact: list[Tensor]) -> list[Tensor]:
        """How far the results move when partial operands move within their own error."""
        moved = [torch.zeros_like(t) for t in exact]
        if not any(operand.error.any() for operand in operands):
            return moved
        generator = torch.Generator().manual_seed(0)

        def shaken(operand: Estimate) -> Tensor:
            sign = torch.randint(2, operand.value.shape, generator=generator) * 2 - 1
            return operand.value + sign * operand.error

        probes = [[o.value + sign * o.error for o in operands] for sign in (1, -1)]
        dtype = self._dtype(step)
        probes.append([o.value.to(dtype).double() if o.error.any() else o.value for o in operands])
        probes += [[shaken(o) for o in operands] for _ in range(_RANDOM_PROBES)]
        for probe in probes:
            if step.op == "bce_loss":
                probe = [t.clamp(0, 1) for t in probe]
            results = self._evaluate(step, probe)[1]
            moved = [m.fmax((r - e).abs()) for m, r, e in zip(moved, results, exact, strict=True)]
        return moved

    def _check_step(self, step: Step) -> None:
        dump = self.dump
        keys = self.program.operand_keys(step)
        operands = [self._operand(key) for key in keys]
        values = [operand.value for operand in operands]
        made, results = self._evaluate(step, values)
        if set(made) != {key for name in step.outputs for key in dump.keys(name)}:
            self.faults.append(f"{step.op}: the ranks that hold its output should be {made}")
            return
        inherited = self._inherited(step, operands, results)
        incoming = [self._incoming(key, y) for key, y in zip(made, results, strict=False)]
        dtype, ranks = self._dtype(step), dump.report["world_size"]
        forward, backward = bounds.magnitudes(step, keys, values, incoming, dtype)
        terms = max(t.numel() for t in results)
        weights = bounds.coordinate_error(step, dtype, values[0], results[0])

        def rounding(magnitude: Tensor, *dtypes: torch.dtype) -> Tensor:
            relative = bounds.relative(step, max(dtypes, key=bounds.unit), ranks, terms)
            return relative * magnitude + _floor(*dtypes) * (1 + ranks)

        for i, key in enumerate(made):
            error = inherited[i]
            if not bounds.exact_forward(step):
                error = error + rounding(forward[i], dtype) + weights * _largest(values[0])
            self._compare(key, False, Estimate(results[i], error))
        for i, key in enumerate(keys):
            value, error = results[len(made) + i], inherited[len(made) + i]
            dtypes = self._gradient_dtypes(key[0])
            if not bounds.exact_backward(step) or dtypes[0] != dtypes[1]:
                error = error + rounding(backward[i], *dtypes) + weights * _largest(incoming[0])
            self._accumulate(key, Estimate(value, error))

    def _accumulate(self, key: Key, term: Estimate) -> None:
        if (known := self._gradients.get(key)) is not None:
            unit = max(map(bounds.unit, self._gradient_dtypes(key[0])))
            rounding = 2 * unit * (known.value.abs() + term.value.abs())
            term = Estimate(known.value + term.value, known.error + term.error + rounding)
        self._gradients[key] = term

    def _check_gradients(self) -> None:
        for name in self.program.inputs_with_gradient():
            if not self.dump.has_gradient(name):
                self.faults.append(f"d{name} is missing")
        for key in list(self._gradients):
            if self.dump.has_gradient(key[0]):
                if key[0] in self.program.outputs:
                    sent = self.dump.load(key, gradient=True)
                    self._accumulate(key, Estimate(sent, torch.zeros_like(sent)))
                self._compare(key, True, self._gradients[key])
