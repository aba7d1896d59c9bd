"""The core's time while a recording plays.

It never passes the next event, so each is told at just its recorded time. When the control
process cannot keep up, the belt waits for it; nothing waits for the models.
"""

import asyncio
import time
from typing import TypeVar

from msgspec.structs import replace

from sorter.core import events
from sorter.core.clock import NEVER_NS
from sorter.core.readings import Reading
from sorter.core.units import MS, SECOND, HostNs

CATCH_UP_NS = 50 * MS  # of the recording, that may be told in one burst
TIMER_NS = 3 * MS  # that a sleep may overrun
SILENCE_NS = 10 * SECOND  # a running daemon ticks far more often, so its PC was asleep
MOMENTS = frozenset(
    {"now", "sampled_ns", "start_ns", "end_ns", "arrived_ns", "deadline_ns"}
    | {"good_until_ns", "heard_ns"}
)

E = TypeVar("E", bound=events.Event | Reading)


class Clock:
    def __init__(self, speed: float) -> None:
        self.played_ns = self.held_ns = 0  # of the recording, and of the host's time
        self._speed, self._slack_ns = speed, max(CATCH_UP_NS, TIMER_NS * speed)
        self._host_ns = self._core_ns = time.monotonic_ns()
        self._rate, self._next_ns, self._shift_ns = 1.0, NEVER_NS, 0

    def now(self) -> HostNs:
        return min(self._free_ns(), self._next_ns)

    def on_host(self, core_ns: HostNs) -> HostNs:
        return time.monotonic_ns() + int((core_ns - self.now()) / self._rate)

    def begin(self, recorded_ns: HostNs) -> None:
        """That moment of the recording is now."""
        self._next_ns = now = self.now()
        self._set(now)
        self._rate, self._shift_ns = self._speed, now - recorded_ns

    def run_on(self) -> None:
        """No event is next."""
        self._set(self.now())
        self._next_ns = NEVER_NS

    def moved_ns(self, recorded_ns: HostNs) -> HostNs:
        return recorded_ns + self._shift_ns

    def moved(self, recorded: E) -> E:
        """Onto this clock."""
        names = MOMENTS.intersection(recorded.__struct_fields__)
        return replace(recorded, **{n: getattr(recorded, n) + self._shift_ns for n in names})

    async def reach(self, core_ns: HostNs) -> None:
        """Lets other tasks run, even if that time is past."""
        if (step_ns := core_ns - self._next_ns) > SILENCE_NS:
            self._set(core_ns)
        elif step_ns > 0:
            self.played_ns += step_ns
        self._next_ns = max(self._next_ns, core_ns)
        await asyncio.sleep(max(core_ns - self._free_ns(), 0) / self._rate / SECOND)
        if not 0 <= (late_ns := self._free_ns() - self._next_ns) <= self._slack_ns:
            self.held_ns += max(int(late_ns / self._rate), 0)
            self._set(self._next_ns)

    def _free_ns(self) -> HostNs:
        return self._core_ns + int((time.monotonic_ns() - self._host_ns) * self._rate)

    def _set(self, core_ns: HostNs) -> None:
        self._host_ns, self._core_ns = time.monotonic_ns(), core_ns
