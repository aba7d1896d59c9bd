"""The PLC's photo-eye: turns bouncing edges into items."""

from bisect import bisect_left, insort
from collections.abc import Callable
from operator import itemgetter

from sorter.core.signals import Signal
from sorter.plc.geometry import Geometry

NEVER = 1 << 62

_number = itemgetter(1)


class Eye:
    """Works on the highest count yet reached, so a belt that rolls back repeats no edge."""

    def __init__(
        self,
        geometry: Geometry,
        born: Callable[[int, int, bool], None],
        tail: Callable[[int], None],
    ) -> None:
        self.due = NEVER  # the count at which `step` next has work
        self.blocked = self.jammed = False
        self._geometry, self._born, self._tail = geometry, born, tail
        self._lead: int | None = None
        self._trail = 0
        self._announced = False

    @property
    def idle(self) -> bool:
        return self._lead is None

    def edge(self, top: int, blocked: bool) -> None:
        if blocked == self.blocked:
            return
        self.step(top)
        self.blocked = blocked
        if not blocked:
            self._trail = top
            self.due = top + self._geometry.merge + 1
            return
        if self._lead is None:
            self._lead = top
        self._wait_blocked(self._lead)

    def step(self, top: int) -> None:
        if top < self.due or self._lead is None:
            return
        due, self.due = self.due, NEVER
        if self.blocked:
            if self._announced:
                self.jammed = True
            else:
                self._announced = True
                self._born(self._lead, due, True)
                self._wait_blocked(self._lead)
            return
        if self._announced:
            self._tail(self._trail)
        elif self._trail - self._lead >= self._geometry.ignore:
            self._born(self._lead, self._trail, False)
        self._lead, self._announced, self.jammed = None, False, False

    def _wait_blocked(self, lead: int) -> None:
        self.due = lead + (self._geometry.jam if self._announced else self._geometry.longest) + 1


class Eyes:
    """All of a PLC's. Only those with work are looked at, so more lanes cost no more an item."""

    def __init__(self, eyes: dict[Signal, Eye]) -> None:
        self.due = NEVER  # the least of theirs
        self.jammed: set[int] = set()
        self._eyes = list(eyes.values())
        self._numbers = {signal: number for number, signal in enumerate(eyes)}
        self._dues: list[tuple[int, int]] = []  # with each eye's number, soonest first

    @property
    def idle(self) -> bool:
        return all(eye.idle for eye in self._eyes)

    def edge(self, signal: Signal, top: int, blocked: bool) -> None:
        if (number := self._numbers.get(signal)) is not None:
            was_due = (eye := self._eyes[number]).due
            eye.edge(top, blocked)
            self._changed(number, eye, was_due)

    def step(self, top: int) -> None:
        due = self._dues[: bisect_left(self._dues, (top + 1, 0))]
        due.sort(key=_number)
        for was_due, number in due:
            (eye := self._eyes[number]).step(top)
            self._changed(number, eye, was_due)

    def _changed(self, number: int, eye: Eye, was_due: int) -> None:
        dues = self._dues
        if was_due < NEVER:
            del dues[bisect_left(dues, (was_due, number))]
        if eye.due < NEVER:
            insort(dues, (eye.due, number))
        self.due = dues[0][0] if dues else NEVER
        if eye.jammed:
            self.jammed.add(number)
        else:
            self.jammed.discard(number)
