"""Plain PyTorch tensors, on gloo, NCCL or MPI."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch.autograd.function import BackwardCFunction
from torch.distributed.device_mesh import init_device_mesh

from ._adapter import Call, Place, block, is_float, no_block
from ._channel import Array
from ._context import Context, Json
from ._subject import Function

# Real ranks do not draw the same random numbers unless they are told to.
os.register_at_fork(after_in_child=torch.default_generator.seed)
os.register_at_fork(after_in_child=np.random.seed)


def tensor_of(values: Array, dtype: Any, device: Any = "cpu", transposed: bool = False) -> Any:
    dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype
    tensor = torch.from_numpy(values).to(device, dtype, copy=True)
    if transposed and tensor.ndim > 1:
        return tensor.transpose(0, -1).contiguous().transpose(0, -1).detach()
    return tensor


class Alias(torch.autograd.Function):  # type: ignore[misc]
    """Unlike clone(), it leaves a partial DTensor as it is."""

    @staticmethod
    def forward(ctx: Any, leaf: Any, detached: Function) -> Any:
        ctx.set_materialize_grads(False)
        return detached(leaf)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        return gradient, None


def handed_over(leaf: Any, detached: Function) -> Any:
    """Autograd forbids changing a leaf in place. The one hook that only a leaf has still works,
    for code that reduces a weight's gradient there."""
    alias = Alias.apply(leaf, detached)
    alias.register_post_accumulate_grad_hook = leaf.register_post_accumulate_grad_hook
    return alias


def block_of(value: Any) -> Json:
    if not isinstance(value, torch.Tensor):
        return no_block(value)
    if value.is_complex():
        raise TypeError("a complex result cannot be judged; return torch.view_as_real of it")
    dense = value.detach().to_dense()
    return block(torch.empty(value.shape, dtype=torch.float64).copy_(dense).numpy(), value.dtype)


def has_graph(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and bool(value.requires_grad)


class Seed(torch.autograd.Function):  # type: ignore[misc]
    """A scalar whose backward pass sends given gradients into outputs. To pass them to autograd
    itself would make each process import SymPy, which takes seconds."""

    @staticmethod
    def forward(ctx: Any, incoming: list[Any], *outputs: Any) -> Any:
        ctx.incoming = incoming
        return torch.zeros((), device=outputs[0].device)

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        return None, *ctx.incoming


def seeded(outputs: Sequence[Any], incoming: Sequence[Any]) -> Any:
    return Seed.apply(list(incoming), *outputs)


def run_backward(outputs: list[Any], incoming: list[Any]) -> None:
    pairs = [(y, dy) for y, dy in zip(outputs, incoming, strict=True) if has_graph(y)]
    if pairs:
        seeded(*zip(*pairs, strict=True)).backward()


def require_derived_backward(outputs: list[Any]) -> None:
    nodes = [y.grad_fn for y in outputs]
    seen = {None}
    while nodes:
        node = nodes.pop()
        if isinstance(node, BackwardCFunction):
            raise NotImplementedError("a backward pass that is written by hand may be wrong")
        if node not in seen:
            seen.add(node)
            nodes += [following for following, _ in node.next_functions]


def tangent(y: Any, x: Any, direction: Any) -> Any:
    if not has_graph(y):
        return None
    dy = torch.zeros_like(y, requires_grad=True)
    (dx,) = torch.autograd.grad(seeded([y], [dy]), x, create_graph=True, allow_unused=True)
    if not has_graph(dx):
        return None
    return torch.autograd.grad(seeded([dx], [direction]), dy, allow_unused=True)[0]


def fill(change: Function, values: Array, dtype: str) -> Json:
    return block_of(change(tensor_of(values, dtype)))


class WholeContext(Context):
    def _integers(self, values: list[Any]) -> Any:
        return torch.tensor(values, dtype=torch.int64)


@contextlib.contextmanager
def float64_by_default(wide: bool) -> Iterator[None]:
    """For the constants that a reference makes."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64 if wide else before)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


class Whole:
    def __init__(self, case: Json, call: Call) -> None:
        self.inputs = case["inputs"]
        self.call = call
        self.context = WholeContext(case, case["held"], 0)

    def tensors(self, arrays: list[Array], wide: bool) -> list[Any]:
        dtypes = ["float64" if wide and is_float(x["dtype"]) else x["dtype"] for x in self.inputs]
        return list(map(tensor_of, arrays, dtypes))

    def forward(self, inputs: list[Array]) -> list[Json]:
        return list(map(block_of, self.call(self.context, self.tensors(inputs, wide=False))))

    def evaluate(self, inputs: list[Array], incoming: list[Array], wide: bool) -> list[Json]:
        leaves = self.tensors(inputs, wide)
        for leaf, x in zip(leaves, self.inputs, strict=True):
            leaf.requires_grad_(x["gradient"])
        with float64_by_default(wide):
            outputs = self.call(self.context, [leaf.clone() for leaf in leaves])
            results = list(map(block_of, outputs))
            gradients = [tensor_of(dy, y.dtype) for y, dy in zip(outputs, incoming, strict=True)]
            run_backward(outputs, gradients)
        return results + [block_of(leaf.grad) for leaf in leaves]

    def derivative(self, inputs: list[Array], index: int, direction: Array) -> list[Json]:
        """As the transpose of the backward pass: forward mode would ignore torch.no_grad."""
        tensors = self.tensors(inputs, wide=True)
        x = tensors[index].requires_grad_()
        with float64_by_default(wide=True):
            outputs = self.call(self.context, [tensor.clone() for tensor in tensors])
            require_derived_backward(outputs)
            return [block_of(tangent(y, x, tensor_of(direction, x.dtype))) for y in outputs]


class RankContext(Context):
    def __init__(self, case: Json, held: Json, rank: int, groups: Any, device: Any) -> None:
        super().__init__(case, held, rank)
        self._groups = groups
        self._device = device

    def _integers(self, values: list[Any]) -> Any:
        return torch.tensor(values, dtype=torch.int64, device=self._device)


class MeshContext(RankContext):
    @property
    def mesh(self) -> Any:
        return self._groups

    def group(self, axis: str | int) -> Any:
        return self._groups.get_group(self._number_of(axis))


class MpiContext(RankContext):
    def group(self, axis: str | int) -> Any:
        return self._groups[self._number_of(axis)]


def communicators(shape: list[int]) -> list[Any]:
    from mpi4py import MPI

    grid = MPI.COMM_WORLD.Create_cart(shape, reorder=False)
    return [grid.Sub([other == axis for other in range(len(shape))]) for axis in range(len(shape))]


def device_of(place: Place, case: Json) -> Any:
    if case["device"] == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise RuntimeError(f"--backend cuda: PyTorch {torch.__version__} finds no usable GPU")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = case["tf32"]
    device = torch.device("cuda", place.rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device


class Ranks:
    def __init__(self, place: Place, case: Json) -> None:
        self.rank = place.rank
        self.device = device_of(place, case)
        self.on_mpi = case["mpi"]
        self.meshes: dict[str, Any] = {}
        self.transposed = False
        self.leaves: list[Any] = []
        self.outputs: list[Any] = []
        if self.on_mpi or dist.is_initialized():
            return
        # NCCL refuses two ranks on one GPU.
        has_own_gpu = self.device.type == "cuda" and place.size <= torch.cuda.device_count()
        dist.init_process_group(
            "cpu:gloo,cuda:nccl" if has_own_gpu else "gloo",
            store=dist.FileStore(os.path.join(place.folder, "store"), place.size),
            rank=place.rank,
            world_size=place.size,
        )

    def prepare(self, case: Json) -> None:
        mesh = case["mesh"]
        if str(mesh) in self.meshes:
            return
        if self.on_mpi:
            self.meshes[str(mesh)] = communicators(mesh["shape"])
        else:
            self.meshes[str(mesh)] = init_device_mesh(
                self.device.type, tuple(mesh["shape"]), mesh_dim_names=tuple(mesh["names"])
            )

    def forward(self, case: Json, call: Call, held: list[Json], inputs: Any) -> list[Json]:
        kind = MpiContext if self.on_mpi else MeshContext
        context = kind(case, held[0], self.rank, self.meshes[str(case["mesh"])], self.device)
        self.transposed = case["transposed"]
        self.leaves = []
        for x, (values,) in zip(case["inputs"], inputs, strict=True):
            local = tensor_of(values, x["dtype"], self.device, self.transposed)
            self.leaves.append(self.input_of(local, x, context).requires_grad_(x["gradient"]))
        outputs = call(context, [handed_over(leaf, self.detached) for leaf in self.leaves])
        self.outputs = list(map(self.settled, outputs))
        return list(map(self.result_of, self.outputs))

    def backward(self, incoming: Any) -> list[Json]:
        gradients = [
            self.gradient_for(y, values) if has_graph(y) else None
            for y, (values,) in zip(self.outputs, incoming, strict=True)
        ]
        run_backward(self.outputs, gradients)
        return [self.result_of(self.settled(leaf.grad)) for leaf in self.leaves]

    # DTensor's adapter replaces the rest.

    def input_of(self, local: Any, x: Json, context: Context) -> Any:
        return local

    def detached(self, value: Any) -> Any:
        return value.detach()

    def settled(self, value: Any) -> Any:
        return value

    def result_of(self, value: Any) -> Json:
        return {"blocks": [block_of(value)]}

    def gradient_for(self, output: Any, values: Array | None) -> Any:
        """A rank that has no block of an output still takes part in the backward pass."""
        if values is None or values.size == 0:
            return torch.zeros_like(output)
        return tensor_of(values, output.dtype, output.device, self.transposed)
