"""Notices a belt that should be running and is not, from its encoder."""

from sorter.core.alarms import Alarm
from sorter.core.health import Health
from sorter.core.line import Line
from sorter.core.modes import Wish
from sorter.core.units import MS, SECOND, HostNs, Mm

STEP_NS = 250 * MS
SLOW_SHARE = 0.9  # of the lowest speed, so that a belt which runs at just that is left alone


class Stall:
    def __init__(self, line: Line, health: Health) -> None:
        self._line, self._health = line, health
        self._mark: tuple[HostNs, Mm] | None = None
        self._slow_ns: int | None = None  # for how long

    def polled(self, now: HostNs, sampled_ns: HostNs, top_mm: Mm) -> None:
        if self._mark:
            step_ns = sampled_ns - self._mark[0]
            if step_ns < STEP_NS:
                return
            counted_mm = top_mm - self._mark[1] + 1 / self._line.ticks_per_mm
            slow = counted_mm < SLOW_SHARE * self._line.min_speed * step_ns / SECOND
            # A belt that is slow when first seen may have stood for any time.
            before_ns = self._line.alarms.stall_ns if self._slow_ns is None else self._slow_ns
            self._slow_ns = (before_ns + step_ns) * slow
            self.review(now)
        self._mark = sampled_ns, top_mm

    def restarted(self) -> None:
        """The count has begun again."""
        self._mark = None

    def review(self, now: HostNs) -> None:
        wanted = self._health.situation.wish in (Wish.START, Wish.BYPASS)
        stalled = (self._slow_ns or 0) >= self._line.alarms.stall_ns
        self._health.set(now, Alarm.BELT_STALLED, wanted and stalled)
