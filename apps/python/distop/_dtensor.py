"""PyTorch's DTensor. A result is sent as the ranks hold it, so that the program combines it."""

from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

from . import _torch
from ._channel import Array
from ._context import Context, Json
from ._torch import Whole, fill

__all__ = ["Ranks", "Whole", "fill"]


def placements_of(layout: Json, axes: int) -> list[Any]:
    placements: list[Any] = [
        Partial() if a in layout["partial"] else Replicate() for a in range(axes)
    ]
    for dim, cutting in enumerate(layout["dims_mapping"]):
        for axis in cutting:
            placements[axis] = Shard(dim)
    return placements


def text_of(placement: Any, value: Any) -> str | None:
    """None for what a scenario cannot state."""
    if type(placement) is Replicate:
        return "R"
    if type(placement) is Shard:
        return f"S({placement.dim})"
    kinds = {p.reduce_op for p in value.placements if type(p) is Partial}
    is_plain = type(placement) is Partial and len(kinds) == 1 and value.is_floating_point()
    if is_plain and placement.reduce_op in ("sum", "avg"):
        return f"P({placement.reduce_op})"
    return None


def local_of(value: Any) -> Any:
    """Detached. A DTensor's own detach() takes milliseconds for each new shape."""
    with torch.no_grad():
        return value.to_local().detach()


class Ranks(_torch.Ranks):
    def dtensor_of(self, local: Any, placements: list[Any], shape: Any) -> Any:
        stride = torch.empty(shape, device="meta").stride()
        return DTensor.from_local(
            local, self.mesh, placements, shape=torch.Size(shape), stride=stride
        )

    def input_of(self, local: Any, x: Json, context: Context) -> Any:
        self.mesh = context.mesh
        return self.dtensor_of(local, placements_of(x["layout"], self.mesh.ndim), x["shape"])

    def detached(self, value: Any) -> Any:
        return self.dtensor_of(local_of(value), value.placements, value.shape)

    def settled(self, value: Any) -> Any:
        if not isinstance(value, DTensor):
            return value
        if value.device_mesh != self.mesh:
            return value.full_tensor()
        if all(text_of(placement, value) for placement in value.placements):
            return value
        return value.redistribute(placements=[Replicate()] * self.mesh.ndim)

    def result_of(self, value: Any) -> Json:
        if not isinstance(value, DTensor):
            return {**super().result_of(value), "layout": {"placements": ["R"] * self.mesh.ndim}}
        return {
            **super().result_of(local_of(value)),
            "layout": {"placements": [text_of(p, value) for p in value.placements]},
            "shape": list(value.shape),
        }

    def gradient_for(self, output: Any, values: Array | None) -> Any:
        if not isinstance(output, DTensor):
            return super().gradient_for(output, values)
        local = super().gradient_for(local_of(output), values)
        placements = [Replicate() if p.is_partial() else p for p in output.placements]
        return self.dtensor_of(local, placements, output.shape)
