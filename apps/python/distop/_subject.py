"""The decorator. It only records: the program reads and checks what it was given."""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Generic, Literal, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
Function = Callable[..., Any]
Scenario = str | PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Declaration:
    """The arguments of `sharded`, and where it was called."""

    signature: str | None
    reference: Function | str | None
    framework: str
    comm: str
    sizes: Mapping[str, int | Sequence[int]]
    even: bool
    uneven: bool
    assume: Callable[..., object] | None
    params: Mapping[str, Sequence[Any]]
    grads: Mapping[str, str | None]
    fills: Mapping[str, str | float | Function]
    dtypes: Sequence[Any]
    refuses: type[BaseException] | Sequence[type[BaseException]]
    atol: float | None
    rtol: float | None
    cases: Scenario | Sequence[Scenario] | None
    file: str
    line: int


class Subject(Generic[P, R]):
    """A function that distop can test. It can be called as before."""

    __test__ = False  # pytest would take its tensors for fixtures

    def __init__(self, function: Callable[P, R], declaration: Declaration) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.declaration = declaration

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        return self.function(*arguments, **keywords)


def sharded(
    signature: str | None = None,
    reference: Function | str | None = None,
    *,
    framework: Literal["torch", "dtensor", "jax"] = "torch",
    comm: Literal["gloo", "mpi"] = "gloo",
    sizes: Mapping[str, int | Sequence[int]] | None = None,
    even: bool = False,
    uneven: bool = False,
    assume: Callable[..., object] | None = None,
    params: Mapping[str, Sequence[Any]] | None = None,
    grads: Mapping[str, str | None] | None = None,
    fills: Mapping[str, str | float | Function] | None = None,
    dtypes: Sequence[Any] = ("float32",),
    refuses: type[BaseException] | Sequence[type[BaseException]] = (),
    atol: float | None = None,
    rtol: float | None = None,
    cases: Scenario | Sequence[Scenario] | None = None,
) -> Callable[[Callable[P, R]], Subject[P, R]]:
    """Declares how a function's tensors are cut, and what it should compute.

    Args:
        signature: such as "x[b, k/tp], w[n, k/tp] -> y[b, n]".
        reference: a function of the whole tensors, or the name of one of distop's ops.
        framework: whether the function gets plain tensors, DTensors or JAX's arrays.
        comm: what `ctx.group` gives: a ProcessGroup, or a communicator of mpi4py.
        sizes: by dimension or mesh axis, its length or the lengths to draw from.
        even: draw only cuts that divide.
        uneven: draw the others for JAX too, and make them within jit.
        assume: a function of some sizes and params; a draw for which it is false is not run.
        params: by keyword of the function or the reference, the values to draw from.
        grads: by input, the layout in which its gradient is left, or None for no gradient.
        fills: by input, a fill, or a function that changes the drawn whole tensor.
        dtypes: those to draw from.
        refuses: exceptions that, raised on every rank, mean that a case is not supported.
        atol: with `rtol`, replaces the calibrated bounds.
        rtol: see `atol`.
        cases: scenario files or dicts to run in place of draws, if `reference` names an op.
    """
    if callable(signature):
        raise TypeError('sharded takes a signature first, as in @sharded("x[n/tp] -> y[n/tp]")')
    caller = sys._getframe(1)
    declaration = Declaration(
        signature=signature,
        reference=reference,
        framework=framework,
        comm=comm,
        sizes=sizes or {},
        even=even,
        uneven=uneven,
        assume=assume,
        params=params or {},
        grads=grads or {},
        fills=fills or {},
        dtypes=dtypes,
        refuses=refuses,
        atol=atol,
        rtol=rtol,
        cases=cases,
        file=caller.f_code.co_filename,
        line=caller.f_lineno,
    )
    return lambda function: Subject(function, declaration)
