"""What a framework's module offers a worker: a class Whole, a class Ranks, and a function `fill`
that applies a user's fill."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ._channel import Array
from ._context import Context, Json

MOST_DIMENSIONS = 8

# The user's function or reference, with its params bound: from the context and the inputs to the
# outputs.
Call = Callable[[Context, Sequence[Any]], list[Any]]


@dataclass(frozen=True)
class Place:
    """Where a worker stands in its pool."""

    rank: int
    size: int
    folder: str  # for files that the pool's ranks share


def block(values: Array, dtype: object) -> Json:
    if values.ndim > MOST_DIMENSIONS:
        raise ValueError(f"a result has {values.ndim} dimensions; the limit is {MOST_DIMENSIONS}")
    return {"values": values, "dtype": str(dtype).removeprefix("torch.")}


def no_block(value: object) -> Json:
    return {"instead": "None" if value is None else type(value).__name__}


def is_float(dtype: str) -> bool:
    return "float" in dtype


class Whole(Protocol):
    """Runs a reference on undivided tensors. With `wide`, all floats are float64."""

    def __init__(self, case: Json, call: Call) -> None: ...

    def forward(self, inputs: list[Array]) -> list[Json]: ...

    def evaluate(self, inputs: list[Array], incoming: list[Array], wide: bool) -> list[Json]:
        """The outputs, and then each input's gradient."""

    def derivative(self, inputs: list[Array], index: int, direction: Array) -> list[Json]:
        """Of the outputs, in float64. It raises unless the framework itself derives it."""


class Ranks(Protocol):
    """Runs the function on the ranks of this process. A result is {"blocks": one for each of them},
    with its "layout" and "shape" if the framework tells those."""

    def __init__(self, place: Place, case: Json) -> None: ...

    def prepare(self, case: Json) -> None:
        """Makes the mesh."""

    def forward(self, case: Json, call: Call, held: list[Json], inputs: Any) -> list[Json]:
        """`inputs` are by tensor and then by rank."""

    def backward(self, incoming: Any) -> list[Json]: ...
