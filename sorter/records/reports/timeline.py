"""What the line was doing in some spans of time: sorting or why not, and with which alarms."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from sorter.core.alarms import ALARMS, Alarm
from sorter.core.modes import MODES, Mode
from sorter.core.record import AlarmRecord, ModeRecord
from sorter.core.units import SECOND
from sorter.records.reports.local_time import iso

Span = tuple[int, int]
Cause = tuple[str, str]  # with an alarm's subject

NOT_RUNNING, KILLED, SILENT = "not_running", "killed", "silent"
MEANINGS: dict[str, str] = {
    NOT_RUNNING: "The controller had been shut down.",
    KILLED: "The controller was killed, crashed or lost its power.",
    SILENT: "No record since: the controller was killed, or this is a copy of its journal.",
    **{mode: row.meaning for mode, row in MODES.items()},
    **{alarm: row.cause for alarm, row in ALARMS.items()},
}
UP = Mode.SORTING, Mode.DEGRADED
PLANNED = Mode.READY, Mode.CLEANING, Mode.REFERENCING, Mode.STOPPING, NOT_RUNNING

_decode = msgspec.json.Decoder(AlarmRecord | ModeRecord).decode


def states_from(
    database: sqlite3.Connection, run: int, time_ns: int, before: int = 2**62
) -> Iterator[tuple[int, int, AlarmRecord | ModeRecord]]:
    """With number and time, from the last moment until then at which no alarm stood."""
    query = """
        SELECT number FROM events INDEXED BY events_by_time
        WHERE kind = 'ModeRecord' AND time_ns >= ?1 AND time_ns < ?2 AND run = ?1 AND number < ?3
        AND json_extract(record, '$.mode') = 'sorting' ORDER BY time_ns DESC LIMIT 1"""
    (calm,) = database.execute(query, (run, time_ns, before)).fetchone() or (0,)
    query = """
        SELECT number, time_ns, record FROM events WHERE run = ? AND number >= ? AND number < ?
        AND +kind IN ('ModeRecord', 'AlarmRecord') ORDER BY number"""
    for number, at_ns, text in database.execute(query, (run, calm, before)):
        yield number, at_ns, _decode(text)


class Timeline:
    """Each moment counts once, even if the wall clock was put back and passed it twice."""

    def __init__(self, database: sqlite3.Connection, spans: list[Span]) -> None:
        self._spent, self._stops = Counter[Cause](), Counter[Cause]()
        self._stood, self._raised = Counter[Cause](), Counter[Cause]()
        self._first: dict[Cause, tuple[int, str]] = {}
        self._spans, self._at = spans, 0
        self._doing: Cause | None = None
        runs = database.execute("SELECT run, alive_ns, ended FROM runs ORDER BY run").fetchall()
        for start, end in spans:
            self._at, self._doing, between = start, None, NOT_RUNNING
            for run, alive_ns, ended in runs:
                if run < end and alive_ns >= start:
                    self._spend((between, ""), run)
                    self._follow(database, run, (start, end), min(alive_ns, end))
                if run < end:
                    between = NOT_RUNNING if ended else SILENT if run == runs[-1][0] else KILLED
            self._spend((between, ""), end)

    def time(self) -> dict[str, Any]:
        spent = self._spent
        whole, up = spent.total(), sum(spent[mode, ""] for mode in UP)
        planned = sum(spent[cause, ""] for cause in PLANNED)
        return {
            "spans": [{"from": iso(start), "to": iso(end)} for start, end in self._spans],
            "total_s": _seconds(whole),
            "sorting_s": _seconds(up),
            "with_an_alarm_s": _seconds(spent[Mode.DEGRADED, ""]),
            "planned_stops_s": _seconds(planned),
            "unplanned_stops_s": _seconds(whole - up - planned),
            "availability": up / (whole - planned) if whole > planned else None,
            "downtime": [
                {
                    "cause": str(cause),
                    "subject": subject,
                    "planned": cause in PLANNED,
                    "times": self._stops[cause, subject],
                    "seconds": _seconds(ns),
                    "share": ns / whole,
                    "meaning": MEANINGS[cause],
                }
                for (cause, subject), ns in spent.most_common()
                if cause not in UP
            ],
        }

    def alarms(self) -> list[dict[str, Any]]:
        return [
            {
                "alarm": str(key[0]),
                "subject": key[1],
                "times": self._raised[key],
                "seconds": _seconds(ns),
                "stops_feeder": ALARMS[Alarm(key[0])].stops_feeder,
                "first": iso(self._first[key][0]),
                "detail": self._first[key][1],
                "meaning": MEANINGS[key[0]],
            }
            for key, ns in self._stood.most_common()
        ]

    def _follow(self, database: sqlite3.Connection, run: int, span: Span, last_ns: int) -> None:
        cause: Cause = Mode.STARTING, ""
        mode, standing = Mode.STARTING, dict[Cause, tuple[int, str]]()
        for _, time_ns, record in states_from(database, run, span[0]):
            if time_ns >= span[1]:
                break
            self._spend(cause, time_ns)
            if isinstance(record, ModeRecord):
                mode = record.mode
            elif record.active:
                standing.setdefault((record.alarm, record.subject), (self._at, record.detail))
            else:
                since = standing.pop(key := (record.alarm, record.subject), None)
                if since and self._at > span[0]:
                    self._count_alarm(key, *since)
            if mode is not Mode.FAULT:
                cause = mode, ""
            else:  # the oldest such alarm takes the blame
                stopping = (key for key in standing if ALARMS[Alarm(key[0])].stops_feeder)
                cause = next(stopping, (mode, "") if cause[0] in UP else cause)
        self._spend(cause, last_ns)
        for still, since in standing.items():
            self._count_alarm(still, *since)

    def _spend(self, cause: Cause, until_ns: int) -> None:
        if until_ns > self._at:
            self._spent[cause] += until_ns - self._at
            self._stops[cause] += cause != self._doing
            self._at, self._doing = until_ns, cause

    def _count_alarm(self, key: Cause, since_ns: int, detail: str) -> None:
        self._stood[key] += self._at - since_ns
        self._raised[key] += 1
        self._first.setdefault(key, (since_ns, detail))


def _seconds(ns: int) -> float:
    return round(ns / SECOND, 3)
