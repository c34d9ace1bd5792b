"""Imports a user's file, and tells the program what its subjects declare."""

import functools
import importlib
import importlib.util
import inspect
import json
import linecache
import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from ._context import Json
from ._subject import Declaration, Function, Subject
from ._tracebacks import shown_path

MOST_VALUES = 100_000
NEEDS = {"torch": "torch", "dtensor": "torch", "jax": "jax", "mpi": "mpi4py"}


@functools.cache
def import_file(file: str) -> ModuleType:
    """As pytest does: within its package if it has one, and with its neighbours in reach."""
    path = Path(file)
    root = path.parent
    while (root / "__init__.py").exists() and root.name.isidentifier():
        root = root.parent
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    name = ".".join(path.relative_to(root).with_suffix("").parts)
    if root != path.parent:
        return importlib.import_module(name)
    if getattr(sys.modules.get(name), "__file__", None) == file:  # a neighbour has imported it
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise ImportError("its name must end in .py")
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    spec.loader.exec_module(module)
    return module


def subjects_of(file: str) -> dict[str, Subject[..., Any]]:
    return {k: v for k, v in vars(import_file(file)).items() if type(v) is Subject}


def documented_keywords(function: Function) -> list[str]:
    """The functions that PyTorch writes in C++ have their signatures only in their docstrings."""
    while isinstance(function, functools.partial):
        function = function.func
    unwrapped = re.sub(r",\s*\\?\n\s*", ", ", function.__doc__ or "")
    signatures = re.findall(r"\((.*)\) ->", unwrapped) or re.findall(r"\A\s*\w+\((.*)\)", unwrapped)
    return re.findall(r"(?:^|, )(\w+)", ", ".join(signatures))


def keywords_of(function: Function) -> list[str] | None:
    """The names of its parameters; None if it takes any."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return documented_keywords(function)
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return None
    return [p.name for p in parameters if p.kind is not p.VAR_POSITIONAL]


def required_of(function: Function) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return [p.name for p in named if p.default is p.empty]


def listed(values: Any) -> list[Any]:
    """One value stands for a list of it."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        return [values]
    if isinstance(values, range) and len(values) > MOST_VALUES:
        raise ValueError(f"{values} has more than {MOST_VALUES} values. Give it a step.")
    return sorted(values, key=repr) if isinstance(values, set | frozenset) else list(values)


def as_json(value: Any) -> Any:
    """What JSON lacks becomes its name."""

    def plain(other: Any) -> Any:
        if hasattr(other, "__name__"):
            return other.__name__
        return other.tolist() if hasattr(other, "tolist") else repr(other).split(" at 0x")[0]

    return json.loads(json.dumps(value, default=plain), parse_constant=lambda x: str(float(x)))


def source_of(declaration: Declaration, word: str) -> str:
    """The line of the call that has `word`, with a caret under it."""
    file, first = declaration.file, declaration.line
    for line in linecache.getlines(file)[first - 1 : first + 20]:
        for quoted in (f'"{word}"', f"'{word}'"):
            if quoted in line:
                return f"\n  {line.strip()}\n  {' ' * line.strip().index(quoted)}^"
    return f"\n  {linecache.getline(file, first).strip()}\n  ^"


def require_usable(declaration: Declaration) -> None:
    for key in ("sizes", "params", "grads", "fills"):
        if not isinstance(getattr(declaration, key), Mapping):
            raise ValueError(f"{key}: must be a dict.")
    if not (declaration.assume is None or callable(declaration.assume)):
        raise ValueError("assume: must be a function.")
    for kind in listed(declaration.refuses):
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            raise ValueError(f"refuses: takes types of exceptions, not {kind!r}.")
    for word in map(str, (declaration.framework, declaration.comm)):
        if word in NEEDS and importlib.util.find_spec(NEEDS[word]) is None:
            raise ValueError(
                f'"{word}" needs {NEEDS[word]}, which {sys.executable} lacks. Install it, or name '
                f"another Python with --python.{source_of(declaration, word)}"
            )


def require_not_stacked(subject: Subject[..., Any], named: Iterable[Subject[..., Any]]) -> None:
    inner = subject.function
    if not isinstance(inner, Subject) or inner.declaration.file != subject.declaration.file:
        return
    if inner not in named:
        raise ValueError("of two stacked decorators only one would run. Give each subject a name.")


def require_context_last(function: Function) -> None:
    if inspect.isfunction(function) and inspect.getfullargspec(function).args[:1] == ["ctx"]:
        raise ValueError("ctx is passed by keyword, so it must stand after the function's inputs.")


def arguments_of(subject: Subject[..., Any]) -> Json:
    """A function is sent as {"keywords": ...}."""
    declaration = subject.declaration
    require_usable(declaration)
    require_context_last(subject.function)

    def sent(value: Any) -> Any:
        return {"keywords": keywords_of(value)} if callable(value) else value

    assume = declaration.assume
    cases = None if declaration.cases is None else listed(declaration.cases)
    return {
        "function": sent(subject.function),
        "signature": declaration.signature,
        "reference": sent(declaration.reference),
        "framework": declaration.framework,
        "comm": declaration.comm,
        "sizes": {name: listed(values) for name, values in declaration.sizes.items()},
        "even": declaration.even,
        "uneven": declaration.uneven,
        "assume": assume and {**sent(assume), "required": required_of(assume)},
        "params": {name: listed(values) for name, values in declaration.params.items()},
        "grads": {name: False if g is None else g for name, g in declaration.grads.items()},
        "fills": {name: sent(fill) for name, fill in declaration.fills.items()},
        "dtypes": [str(as_json(d)).removeprefix("torch.") for d in listed(declaration.dtypes)],
        "atol": declaration.atol,
        "rtol": declaration.rtol,
        "cases": cases and [os.fspath(c) if isinstance(c, os.PathLike) else c for c in cases],
    }


def declarations_of(file: str) -> list[Json]:
    found = []
    subjects = subjects_of(file)
    for name, subject in subjects.items():
        place = f"{shown_path(subject.declaration.file)}:{subject.declaration.line}"
        try:
            require_not_stacked(subject, subjects.values())
            found.append(
                {"name": name, "place": place, "arguments": as_json(arguments_of(subject))}
            )
        except (ValueError, TypeError) as error:
            found.append({"name": name, "place": place, "error": str(error)})
    return found
