"""Rounding to a dtype, and the orders in which an all-reduce adds."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

DTYPES = ("float32", "float16", "bfloat16")
# One more arithmetic, whose results serve as the exact ones.
EXACT = "float64"


def widen(values: Array, dtype: str) -> Array:
    """The values in the type that kernels compute in."""
    return np.asarray(values, np.float64 if dtype == EXACT else np.float32)


def nearest_bfloat16(values: Array) -> Array:
    bits = values.reshape(-1).view(np.uint32)
    odd = (bits >> np.uint32(16)) & np.uint32(1)
    kept = (bits + np.uint32(0x7FFF) + odd) & np.uint32(0xFFFF0000)
    # The carry could turn a NaN into an infinity or a zero.
    return np.where(np.isnan(values), values, kept.view(np.float32).reshape(values.shape))


def rounded(values: Array, dtype: str) -> Array:
    """What a kernel reads back after it has stored the values in the dtype."""
    values = widen(values, dtype)
    if dtype == "bfloat16":
        return nearest_bfloat16(values)
    return widen(values.astype(dtype, copy=False), dtype)


def wide_sum(parts: Sequence[Array]) -> Array:
    """Adds in the kernels' type, and does not round the total to the dtype."""
    return sum(parts[1:], parts[0])


def ring_sum(parts: Sequence[Array], dtype: str) -> Array:
    """Each chunk starts on a rank of its own, and is stored after every hop."""
    ranks = len(parts)
    rows = np.stack(parts).reshape(ranks, -1)
    elements = np.arange(rows.shape[1])
    first = elements * ranks // len(elements)
    total: Array = rows[first, elements]
    for hop in range(1, ranks):
        total = rounded(total + rows[(first + hop) % ranks, elements], dtype)
    return total.reshape(parts[0].shape)


def tree_sum(parts: Sequence[Array], dtype: str) -> Array:
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return rounded(tree_sum(parts[:half], dtype) + tree_sum(parts[half:], dtype), dtype)
