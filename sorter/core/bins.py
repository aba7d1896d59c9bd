"""Which bins are full, where their items go instead, and whether the feeder may go on."""

from collections.abc import Container, Iterator

from sorter.core.alarms import Alarm
from sorter.core.health import Health
from sorter.core.line import Line
from sorter.core.reasons import Reason
from sorter.core.rules import Grade, Plan, Verdict
from sorter.core.units import SECOND, HostNs

ROOM_NS = SECOND  # for which a switch must show room, as it chatters while the heap settles


def routed(plan: Plan, verdict: Verdict, full: Container[int]) -> Verdict:
    """With no way round, an item goes to its own bin however full that is."""
    if verdict.exit in full:
        for grade in plan.grades:
            if grade.name == verdict.grade and (other := _way_round(grade, full)) is not None:
                return Verdict(other, verdict.grade, verdict.rule, Reason.OVERFLOW)
    return verdict


def _way_round(grade: Grade, full: Container[int]) -> int | None:
    return None if grade.overflow in full else grade.overflow


class Bins:
    def __init__(self, line: Line, health: Health) -> None:
        self.full: tuple[int, ...] = ()
        self._seen_ns: dict[int, HostNs] = {}  # when each of those last showed full
        self._line, self._health = line, health

    def polled(self, now: HostNs, switches: int, plan: Plan) -> None:
        """`switches` has a bit for each exit."""
        seen = {n: at_ns for n, at_ns in self._seen_ns.items() if now - at_ns < ROOM_NS}
        exits = range(len(self._line.exit_names))
        self._seen_ns = seen | {n: now for n in exits if switches >> n & 1}
        if (full := tuple(sorted(self._seen_ns))) != self.full:
            self.full = full
            self.review(now, plan)

    def review(self, now: HostNs, plan: Plan) -> None:
        """The feeder brings only items of the recipe in force, so no earlier one counts."""
        health, names = self._health, self._line.exit_names
        stopping = set(self._unavoidable(plan))
        warning = {n: self._diverted(plan, n) for n in self.full if n not in stopping}
        # Each is raised before any is cleared, or the permit would flicker in between.
        for number in sorted(stopping):
            health.set(now, Alarm.BIN_FULL, True, names[number])
        for number, why in warning.items():
            health.restate(now, Alarm.BIN_OVERFLOWING, names[number], why)
        for number, name in enumerate(names):
            health.set(now, Alarm.BIN_FULL, number in stopping, name)
            health.set(now, Alarm.BIN_OVERFLOWING, number in warning, name)

    def _unavoidable(self, plan: Plan) -> Iterator[int]:
        if self._line.failsafe_exit in self.full:
            yield self._line.failsafe_exit
        for grade in plan.grades:
            if grade.exit in self.full and _way_round(grade, self.full) is None:
                yield from (n for n in (grade.exit, grade.overflow) if n is not None)

    def _diverted(self, plan: Plan, number: int) -> str:
        others = {g.overflow for g in plan.grades if g.exit == number and g.overflow is not None}
        names = ", ".join(self._line.exit_names[n] for n in sorted(others))
        return f"its items go to {names}" if others else "nothing is being sent to it"
