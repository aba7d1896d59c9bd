"""Work that falls due at a belt position or a time."""

from heapq import heappop, heappush
from typing import Generic, TypeVar

T = TypeVar("T")


class Agenda(Generic[T]):
    def __init__(self) -> None:
        self.next_at = float("inf")  # callers test this first, as most polls find nothing due
        self._heap: list[tuple[float, int, T]] = []
        self._added = 0

    def add(self, at: float, work: T) -> None:
        self._added += 1
        heappush(self._heap, (at, self._added, work))
        self.next_at = self._heap[0][0]

    def pop(self) -> T:
        work = heappop(self._heap)[2]
        self.next_at = self._heap[0][0] if self._heap else float("inf")
        return work

    def in_order(self) -> list[tuple[float, T]]:
        return [(at, work) for at, _, work in sorted(self._heap)]
