"""Work that falls due at a belt position or a time."""

from heapq import heappop, heappush
from math import inf
from typing import Generic, TypeVar

T = TypeVar("T")


class Agenda(Generic[T]):
    def __init__(self) -> None:
        self.next_at = inf  # callers test this first, as most polls find nothing due
        self._heap: list[tuple[float, int, T]] = []
        self._added = 0

    def add(self, at: float, work: T) -> None:
        self._added += 1
        heappush(self._heap, (at, self._added, work))
        if at < self.next_at:
            self.next_at = at

    def pop(self) -> T:
        heap = self._heap
        work = heappop(heap)[2]
        self.next_at = heap[0][0] if heap else inf
        return work

    def in_order(self) -> list[tuple[float, T]]:
        return [(at, work) for at, _, work in sorted(self._heap)]
