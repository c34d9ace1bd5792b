"""What a function may ask about its place in the mesh."""

from collections.abc import Mapping
from math import prod
from typing import Any

Json = dict[str, Any]


def indices_in(ranges: list[list[int]]) -> list[int]:
    return [index for start, stop in ranges for index in range(start, stop)]


class Context:
    """The argument `ctx`. Each framework has a subclass."""

    def __init__(self, case: Json, held: Mapping[str, list[list[list[int]]]], rank: int) -> None:
        self._axes: list[str] = case["mesh"]["names"]
        self._lengths: list[int] = case["mesh"]["shape"]
        self._tensors: dict[str, Json] = {t["name"]: t for t in case["inputs"] + case["outputs"]}
        self._held = held
        self._rank = rank

    @property
    def rank(self) -> int:
        """This rank's number. The mesh's ranks count in row-major order."""
        return self._rank

    @property
    def mesh(self) -> Any:
        """PyTorch's DeviceMesh or JAX's Mesh, with the names of the axes."""
        raise AttributeError("ctx has no mesh here: only ranks on gloo, NCCL or JAX have one")

    def group(self, axis: str | int) -> Any:
        """The ranks along a mesh axis, as a ProcessGroup or a communicator of mpi4py."""
        raise AttributeError("ctx has no group here: a reference runs on whole tensors")

    def size(self, axis: str | int) -> int:
        """The length of a mesh axis."""
        return self._lengths[self._number_of(axis)]

    def index(self, axis: str | int) -> int:
        """This rank's place along a mesh axis."""
        number = self._number_of(axis)
        return self.rank // prod(self._lengths[number + 1 :]) % self._lengths[number]

    def shape(self, name: str) -> tuple[int, ...]:
        """The global shape of an input or an output."""
        shape = self._tensor(name).get("shape")
        if shape is None:
            raise ValueError(f"{name} has no global shape here")
        return tuple(shape)

    def indices(self, name: str, dim: int | str) -> Any:
        """The global indices that this rank holds along a dimension, as an int64 tensor."""
        return self._integers(self._indices_in(self._held, name, dim))

    def _integers(self, values: list[Any]) -> Any:
        raise NotImplementedError

    def _indices_in(self, held: Mapping[str, Any], name: str, dim: int | str) -> list[int]:
        dims = self._tensor(name)["dims"]
        if isinstance(dim, str) and dim not in dims:
            raise ValueError(f"{name} has no dimension {dim!r}, only {dims}")
        return indices_in(held[name][dims.index(dim) if isinstance(dim, str) else dim])

    def _tensor(self, name: str) -> Json:
        if name not in self._tensors:
            raise ValueError(f"there is no tensor {name!r}, only {list(self._tensors)}")
        return self._tensors[name]

    def _number_of(self, axis: str | int) -> int:
        if isinstance(axis, int):
            return range(len(self._axes))[axis]
        if axis not in self._axes:
            raise ValueError(f"the mesh has no axis {axis!r}, only {self._axes}")
        return self._axes.index(axis)
