"""The words in which programs, their cases and their faults are listed."""

from collections.abc import Callable
from dataclasses import dataclass, field

from .dumps import Json, Tensors
from .ranks import Rank

SIZES = ("small", "realistic")


@dataclass(frozen=True, eq=False)
class Scenario:
    """One case in both sizes. Programs that name the same scenario share its dumps."""

    small: Json
    realistic: Json

    def case(self, size: str) -> Json:
        return self.small if size == "small" else self.realistic


@dataclass(frozen=True)
class Fault:
    """Its name is the switch that the program asks for, unless it only has `factors`."""

    name: str
    must_be_caught: bool = False
    factors: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Program:
    """`run` is what each rank does. `switches` choose among right ways to do it."""

    name: str
    scenario: Scenario
    run: Callable[[Rank], Tensors]
    switches: tuple[str, ...] = ()
    faults: tuple[Fault, ...] = ()


def too_large(tensor: str, percent: float) -> Fault:
    name = f"{tensor} {percent:g}% too large"
    return Fault(name, must_be_caught=percent >= 15, factors={tensor: 1 + percent / 100})


def all_zero(tensor: str) -> Fault:
    return Fault(f"{tensor} all zero", must_be_caught=True, factors={tensor: 0})


def placed(placement: str, *shape: int, **more: object) -> Json:
    """A tensor on a line of ranks. Without a shape, it gets the one that the op implies."""
    stated = {"shape": list(shape)} if shape else {}
    return {**stated, "placements": [placement], **more}


def one_op(op: str, ranks: int, inputs: Json, y: str, **params: object) -> Json:
    outputs = {"y": placed(y)}
    return {"op": op, "params": params, "mesh": [ranks], "inputs": inputs, "outputs": outputs}


def step(op: str, operands: list[str], result: str, **params: object) -> Json:
    return {"op": op, "params": params, "in": operands, "out": [result]}


def chain(ranks: int, inputs: Json, steps: list[Json], y: str) -> Json:
    return {"mesh": [ranks], "inputs": inputs, "steps": steps, "outputs": {"y": placed(y)}}
