"""A scenario's ways to say what each mesh axis does."""

import ast
import re
from dataclasses import dataclass, field
from typing import Any

_PLACEMENT = re.compile(r"(_StridedShard|_S|Shard|S|Replicate|R|Partial|P)(\([^)]*\)|-?\d+)?")


@dataclass
class Roles:
    axes: list[list[int]]  # per dimension, the mesh axes that cut it, outermost first
    partial: list[int] = field(default_factory=list)
    split_factors: dict[int, int] = field(default_factory=dict)  # by mesh axis


def cutting_axes(mapping: list[Any], names: list[str]) -> list[list[int]]:
    def listed(entry: Any) -> list[Any]:
        if entry is None or entry == -1:
            return []
        return list(entry) if isinstance(entry, list | tuple) else [entry]

    return [[names.index(a) if isinstance(a, str) else a for a in listed(e)] for e in mapping]


def _from_placements(placements: str | list[str], ndim: int) -> Roles:
    text = placements if isinstance(placements, str) else ", ".join(placements)
    roles = Roles([[] for _ in range(ndim)])
    for axis, (name, arguments) in enumerate(_PLACEMENT.findall(text)):
        numbers = [int(number) for number in re.findall(r"-?\d+", arguments)]
        if name[0] in "S_":
            roles.axes[numbers[0]].append(axis)
        if name[0] == "_":
            roles.split_factors[axis] = numbers[1]
        if name[0] == "P":
            roles.partial.append(axis)
    return roles


def roles_of(tensor: dict[str, Any], names: list[str], ndim: int) -> Roles:
    if "placements" in tensor:
        return _from_placements(tensor["placements"], ndim)
    mapping = tensor.get("spec", tensor.get("dims_mapping", []))
    partial = list(tensor.get("partial", []))
    if isinstance(mapping, str):
        call = ast.parse(mapping, mode="eval").body
        assert isinstance(call, ast.Call)
        mapping = [ast.literal_eval(argument) for argument in call.args]
        for keyword in call.keywords:
            partial += ast.literal_eval(keyword.value) if keyword.arg == "unreduced" else []
    axes = cutting_axes([*mapping, *[None] * (ndim - len(mapping))], names)
    return Roles(axes, sorted(cutting_axes([partial], names)[0]))
