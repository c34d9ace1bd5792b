"""Simulated ranks. Each is a thread, so that a program reads as one rank's code."""

import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from .arithmetic import Array, ring_sum, rounded, tree_sum, wide_sum, widen
from .dumps import Dump, Tensors

Value = TypeVar("Value")


class Group:
    """Where the ranks meet. Only the rank that holds `turn` computes, which keeps to one core."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.turn = threading.Lock()
        self.barrier = threading.Barrier(size, action=self._combine_once)
        self._offers: list[Any] = [None] * size
        self._combine: Callable[[list[Any]], Any] = list
        self._outcome: Any = None

    def _combine_once(self) -> None:
        self._outcome = self._combine(self._offers)

    def meet(self, index: int, offer: object, combine: Callable[[list[Any]], Value]) -> Value:
        self._offers[index] = offer
        self._combine = combine
        self.turn.release()
        try:
            self.barrier.wait()
        finally:
            self.turn.acquire()
        outcome: Value = self._outcome
        return outcome


class Rank:
    """One rank's view. Collectives give all ranks the same array, so none may write to it."""

    def __init__(
        self, index: int, group: Group, dump: Dump, dtype: str, switches: Collection[str]
    ) -> None:
        self.index = index
        self.ranks = group.size
        self.asked: set[str] = set()
        self._group = group
        self._dump = dump
        self._dtype = dtype
        self._switches = switches

    def has(self, switch: str) -> bool:
        self.asked.add(switch)
        return switch in self._switches

    def read(self, tensor: str) -> Array:
        return widen(self._dump.read(tensor, self.index), self._dtype)

    def whole_shape(self, tensor: str) -> list[int]:
        return list(self._dump.layout(tensor)["shape"])

    def cut_axis(self, tensor: str) -> int:
        return int(self._dump.layout(tensor)["dims_mapping"].index(0))

    def span(self, tensor: str, owner: int) -> slice:
        """The indices along the cut axis that the rank `owner` holds."""
        axis = self.cut_axis(tensor)
        block = self._dump.layout(tensor)["blocks"][owner]
        return slice(block["start"][axis], block["start"][axis] + block["shape"][axis])

    def ring_order(self) -> list[int]:
        """Whose blocks this rank meets, in turn, as they travel round a ring."""
        return [(self.index - hop) % self.ranks for hop in range(self.ranks)]

    def store(self, values: Array) -> Array:
        return rounded(values, self._dtype)

    def step(self, values: Array) -> Array:
        """An intermediate: a fused kernel keeps it in registers, and separate kernels store it."""
        return self.store(values) if self.has("unfused") else values

    def all_gather(self, offer: Value) -> list[Value]:
        return self._group.meet(self.index, offer, list)

    def all_max(self, values: Array) -> Array:
        return np.asarray(np.stack(self.all_gather(values)).max(axis=0))

    def all_reduce(self, values: Array) -> Array:
        """Sums tensors that are stored in the dtype; by default in a ring."""
        return self._group.meet(self.index, self.store(values), self._add)

    def reduce_scatter(self, values: Array, like: str) -> Array:
        before = (slice(None),) * self.cut_axis(like)
        return self.all_reduce(values)[(*before, self.span(like, self.index))]

    def sum_statistic(self, values: Array) -> Array:
        """Fused kernels send their statistics as float32."""
        if self.has("unfused"):
            return self.all_reduce(values)
        return self._group.meet(self.index, values, wide_sum)

    def _add(self, parts: list[Array]) -> Array:
        if self.has("rank lost from the sum"):
            parts = parts[:-1]
        if self.has("tree"):
            total = tree_sum(parts, self._dtype)
        elif self.has("float32 sum"):
            total = wide_sum(parts)
        else:
            total = ring_sum(parts, self._dtype)
        return self.store(total / self.ranks if self.has("average for sum") else total)


def launch(
    run: Callable[[Rank], Tensors], dump: Dump, dtype: str, switches: Collection[str]
) -> list[Tensors]:
    """Each rank's results, as its last kernels have them before they store them."""
    group = Group(dump.report["world_size"])
    ranks = [Rank(index, group, dump, dtype, switches) for index in range(group.size)]

    def work(rank: Rank) -> Tensors:
        try:
            # Faults overflow on purpose, and masks take the logarithm of 0.
            with group.turn, np.errstate(all="ignore"):
                return run(rank)
        except threading.BrokenBarrierError:
            return {}  # The rank that broke it raises the cause.
        except BaseException:
            group.barrier.abort()
            raise

    with ThreadPoolExecutor(group.size) as threads:
        try:
            results = list(threads.map(work, ranks))
        finally:
            # After an interrupt, ranks would wait for ever for those that never started.
            group.barrier.abort()
    unasked = set(switches).difference(*(rank.asked for rank in ranks))
    if unasked:
        raise ValueError(f"{run.__name__} never asks for the switches {sorted(unasked)}")
    return results
