"""Since when each alarm has stood, and who has seen it. One that passed unseen stays on show."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sorter.core.alarms import ALARMS, Alarm
from sorter.core.errors import BadInputError
from sorter.core.modes import MODES
from sorter.core.record import AlarmRecord, ModeRecord, Record
from sorter.daemon.control_socket import Handlers, Request
from sorter.records.entries import Change


class Acknowledge(Request, kw_only=True):
    alarm: Alarm
    subject: str = ""


@dataclass
class _Posted:
    detail: str
    since_ns: int
    times: int = 1
    cleared_ns: int | None = None
    acknowledged_by: str | None = None


class AlarmBoard:
    def __init__(self, note: Callable[[Change], None]) -> None:
        self._note = note
        self._posted: dict[tuple[Alarm, str], _Posted] = {}
        self._has_fed = False  # each start raises alarms, until the line is fit to run

    @property
    def handlers(self) -> Handlers:
        return {"acknowledge": (Acknowledge, self._acknowledge)}

    def take(self, record: Record) -> None:
        if isinstance(record, ModeRecord):
            self._has_fed |= MODES[record.mode].permit
        if not isinstance(record, AlarmRecord):
            return
        key = record.alarm, record.subject
        posted = self._posted.get(key)
        if record.active and posted and posted.cleared_ns is None:
            posted.detail = record.detail
        elif record.active:
            times = posted.times + 1 if posted else 1
            self._posted[key] = _Posted(record.detail, time.time_ns(), times)
        elif posted and (posted.acknowledged_by or not self._has_fed):
            del self._posted[key]
        elif posted:
            posted.cleared_ns = time.time_ns()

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
        if (posted := self._posted.get(key)) is None:
            raise BadInputError(f"there is no such alarm now: {' '.join(filter(None, key))}")
        if posted.acknowledged_by:
            return
        posted.acknowledged_by = request.by
        if posted.cleared_ns is not None:
            del self._posted[key]
        self._note(Change(request.by, "acknowledge", request.alarm, {"subject": request.subject}))
