"""The bins' level switches, when each truly showed full, and what the referee makes of that."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator

from sorter.core.bins import ROOM_NS
from sorter.core.line import Line
from sorter.core.reasons import Reason
from sorter.core.rules import Plan, Verdict
from sorter.core.signals import Kind, Signal
from sorter.core.units import MS

CHATTER_MS = 0, 40, 110, 130, 300  # the changes of a switch that a heap is just reaching
FILTER_NS = 50 * MS  # of a PLC's slow inputs, and its scan


class Bins:
    def __init__(self, line: Line, sense: Callable[[int, Signal, int], None]) -> None:
        self.asked: deque[tuple[int, bool]] = deque()
        self._line, self._sense = line, sense
        # Each began with room, so it is full after an odd number of changes.
        self._changes: dict[int, list[int]] = {number: [] for number in line.plant.bin_switches}
        self._spells = 0

    def fill(self, name: str) -> None:
        """From any thread. It takes effect when the line next moves on."""
        self.asked.append((self._switched(name), True))

    def empty(self, name: str) -> None:
        self.asked.append((self._switched(name), False))

    def set(self, now: int, number: int, full: bool) -> None:
        if len(changes := self._changes[number]) % 2 != full:
            changes.append(now)
            self._sense(now, Signal(Kind.BIN, 0, number), -1 if full else 1)

    def spell(self, name: str, length_ns: int) -> Iterator[tuple[int, int, bool]]:
        """What a fault does: after how long, to which bin, and whether that is then full."""
        numbers = self._line.plant.bin_switches
        if name == "full-bin":
            yield from ((0, numbers[0], True), (length_ns, numbers[0], False))
        elif name == "filling-bins":
            (turn, both), self._spells = divmod(self._spells, 2), self._spells + 1
            own, other = (numbers[n % len(numbers)] for n in (turn, turn + 1))
            for count, after_ms in enumerate(CHATTER_MS):
                yield after_ms * MS, own, count % 2 == 0
                yield length_ns - after_ms * MS, own, count % 2 == 1
            if both and other != own:
                yield from ((length_ns // 3, other, True), (length_ns * 2 // 3, other, False))

    def forget(self, pairs_kept: int) -> None:
        for changes in self._changes.values():
            del changes[: max(len(changes) // 2 - pairs_kept, 0) * 2]

    def allowed(self, plan: Plan, verdict: Verdict, from_ns: int, until_ns: int) -> list[Verdict]:
        """What may be made of a verdict that was given at some moment between those times."""
        for grade in plan.grades:
            if grade.name == verdict.grade and grade.overflow is not None:
                break
        else:
            return [verdict]
        from_ns -= self._line.verdict_ns + FILTER_NS
        own, other = (self._passes_for(n, from_ns, until_ns) for n in (grade.exit, grade.overflow))
        diverted = Verdict(grade.overflow, verdict.grade, verdict.rule, Reason.OVERFLOW)
        may_stay, may_go = "room" in own or "full" in other, "full" in own and "room" in other
        return [verdict] * may_stay + [diverted] * may_go

    def _passes_for(self, number: int, from_ns: int, until_ns: int) -> list[str]:
        changes = self._changes.get(number, [])
        held, first, last = (
            bisect_right(changes, t) for t in (from_ns - ROOM_NS, from_ns, until_ns)
        )
        full, room = held % 2 == 1 or held < last, first % 2 == 0 or first < last
        return ["full"] * full + ["room"] * room

    def _switched(self, name: str) -> int:
        if (number := self._line.exit_names.index(name)) not in self._changes:
            raise ValueError(f"{name!r} has no level switch")
        return number
