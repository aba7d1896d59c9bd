"""Makes the daemon's writes fail or stall, by means that need no privileges."""

import contextlib
import os
import resource
import signal
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import psutil

from sorter.core.alarms import Alarm
from sorter.core.health import JOURNAL, RECORDER
from sorter.core.record import AlarmRecord, Record
from sorter.core.units import SECOND

# How far into any file a write may reach. None: the writers are frozen instead.
REACH = {"disk-full": 4096, "disk-read-only": 0, "disk-stalled": None}
LASTS_NS = 10 * SECOND
WELL_FOR_NS = SECOND
ALARMS = Alarm.JOURNAL_DOWN, Alarm.RECORDER_DOWN


@dataclass
class Strike:
    fault: str
    start_ns: int
    end_ns: int = 0


class DiskFaults:
    def __init__(self, faults: frozenset[str], family: Callable[[], list[psutil.Process]]) -> None:
        self._turns = cycle([name for name in REACH if name in faults])
        self._family, self._usual = family, resource.getrlimit(resource.RLIMIT_FSIZE)
        self._strikes: list[Strike] = []
        self._frozen: set[int] = set()
        self._alarms: list[AlarmRecord] = []

    @property
    def active(self) -> bool:
        return bool(self._strikes) and not self._strikes[-1].end_ns

    def look(self, now: int, status: dict[str, Any], well_ns: int) -> None:
        """`well_ns` is how long the line has fed with nothing amiss."""
        if self.active and now >= self._strikes[-1].start_ns + LASTS_NS:
            self.lift(now)
        elif not self.active and well_ns > WELL_FOR_NS and (fault := next(self._turns, None)):
            self.begin(fault, now)
        if not self.active:
            return
        # At each look, as the daemon replaces a worker that fails.
        if (most := REACH[self._strikes[-1].fault]) is not None:
            self._limit(most)
        else:
            self._frozen = set(filter(None, map(status["processes"].get, (JOURNAL, RECORDER))))
            self._signal(signal.SIGSTOP)

    def begin(self, fault: str, now: int) -> None:
        self._strikes.append(Strike(fault, now))

    def lift(self, now: int) -> None:
        if self.active:
            self._strikes[-1].end_ns = now
            self._signal(signal.SIGCONT)
            self._frozen = set()
            self._limit(self._usual[0])

    def note(self, record: Record) -> None:
        if isinstance(record, AlarmRecord) and record.alarm in ALARMS:
            self._alarms.append(record)

    def report(self) -> list[dict[str, Any]]:
        """For each: the alarms that it raised, after how long, and how long they outlasted it."""
        rows, starts = [], [each.start_ns for each in self._strikes]
        for strike, next_ns in zip(self._strikes, [*starts[1:], float("inf")], strict=False):
            own = [each for each in self._alarms if strike.start_ns < each.now < next_ns]
            raised = [each for each in own if each.active and each.now <= strike.end_ns]
            last = {each.alarm: each for each in own}
            ends = [last[each.alarm] for each in raised]
            over = bool(ends) and not any(each.active for each in ends)
            rows.append(
                {
                    "fault": strike.fault,
                    "alarms": {each.alarm: each.detail for each in reversed(raised)},
                    "alarm_s": _seconds(raised[0].now - strike.start_ns) if raised else None,
                    "back_s": _seconds(max(e.now for e in ends) - strike.end_ns) if over else None,
                }
            )
        return rows

    def _limit(self, most: int) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in self._family():  # the control process first, as new workers inherit it
                with contextlib.suppress(ProcessLookupError):
                    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (most, self._usual[1]))

    def _signal(self, number: signal.Signals) -> None:
        for pid in self._frozen:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)


def _seconds(span_ns: int) -> float:
    return round(max(span_ns, 0) / SECOND, 2)
