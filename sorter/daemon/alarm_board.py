"""Since when each alarm has stood, and who has seen it. One that passed unseen stays on show."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sorter.core.alarms import ALARMS, Alarm
from sorter.core.clock import NEVER_NS
from sorter.core.errors import BadInputError
from sorter.core.modes import Mode
from sorter.core.record import AlarmRecord, ModeRecord, Record
from sorter.core.units import SECOND, HostNs
from sorter.daemon.control_socket import Handlers, Request
from sorter.records.alarm_history import ACKNOWLEDGE
from sorter.records.entries import Change

# Each start raises alarms until the line is fit to run. Those are news only if they last.
FIT = Mode.SORTING, Mode.DEGRADED, Mode.BYPASS, Mode.READY, Mode.CLEANING
USUAL_START_NS = 60 * SECOND
FIRST_POLL_NS = SECOND // 2  # a line may seem fit just before the PLC's flags are first read


class Acknowledge(Request, kw_only=True):
    alarm: Alarm
    subject: str = ""
    since_ns: int | None = None  # as it was seen; so that a later coming is not taken for it


@dataclass
class _Posted:
    detail: str
    since_ns: int
    first_ns: int  # of the `times` that it has come since it was last acknowledged
    times: int = 1
    cleared_ns: int | None = None
    acknowledged_by: str | None = None


class AlarmBoard:
    def __init__(self, note: Callable[[Change], None]) -> None:
        self._note = note
        self._posted: dict[tuple[Alarm, str], _Posted] = {}
        self._of_the_start: dict[tuple[Alarm, str], HostNs] = {}
        self._started_ns = NEVER_NS

    @property
    def handlers(self) -> Handlers:
        return {ACKNOWLEDGE: (Acknowledge, self._acknowledge)}

    def take(self, record: Record) -> None:
        if isinstance(record, ModeRecord) and record.mode in FIT:
            self._started_ns = min(self._started_ns, record.now + FIRST_POLL_NS)
        if not isinstance(record, AlarmRecord):
            return
        key = record.alarm, record.subject
        posted = self._posted.get(key)
        if record.active and posted and posted.cleared_ns is None:
            posted.detail = record.detail  # a cause may hold a reading, and so change all the time
        elif record.active:
            now_ns = _now_ns()
            first_ns, times = (posted.first_ns, posted.times + 1) if posted else (now_ns, 1)
            self._posted[key] = _Posted(record.detail, now_ns, first_ns, times)
            if record.now < self._started_ns and not posted:
                self._of_the_start[key] = record.now
        elif posted:
            raised = self._of_the_start.pop(key, None)
            posted.cleared_ns = _now_ns()
            if posted.acknowledged_by or (
                raised is not None and record.now - raised < USUAL_START_NS
            ):
                del self._posted[key]

    def status(self) -> dict[str, Any]:
        rows = [
            {"alarm": alarm, "subject": subject, "stops_feeder": ALARMS[alarm].stops_feeder}
            | vars(posted)
            for (alarm, subject), posted in self._posted.items()
        ]
        return {
            "alarms": [row for row in rows if row["cleared_ns"] is None],
            "cleared_alarms": [row for row in rows if row["cleared_ns"] is not None],
        }

    async def _acknowledge(self, request: Acknowledge) -> None:
        key = request.alarm, request.subject
        name = " ".join(filter(None, key))
        if (posted := self._posted.get(key)) is None:
            raise BadInputError(f"there is no such alarm now: {name}")
        if request.since_ns not in (None, posted.since_ns):
            raise BadInputError(f"that alarm has come again since: {name}")
        if posted.acknowledged_by:
            return
        posted.acknowledged_by = request.by
        if posted.cleared_ns is not None:
            del self._posted[key]
        detail = {"subject": request.subject, "first_ns": posted.first_ns}
        self._note(Change(request.by, ACKNOWLEDGE, request.alarm, detail))


def _now_ns() -> int:
    """In whole milliseconds, which a page's floating-point numbers give back unchanged."""
    return time.time_ns() // 1_000_000 * 1_000_000
