"""Each time that an alarm stood, newest first, a page at a time.

A page reads one window of events backwards, whatever the journal's size. An alarm's end may lie any
distance after its start, so the cursor carries the ends whose starts are still to come.
"""

import re
import sqlite3
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from sorter.core.alarms import ALARMS
from sorter.core.errors import BadInputError, mistake
from sorter.core.record import AlarmRecord
from sorter.core.units import SECOND
from sorter.records.summary import END_OF_TIME

ACKNOWLEDGE = "acknowledge"  # a kind of change
PAGE, WINDOW = 50, 4000  # rows, and events
_CURSOR = re.compile(r"[0-9]{1,19}(\.[0-9]{1,19}){1,500}")  # a run, and numbers of its events
_SELECT = "SELECT run, number, time_ns, iif(kind = 'AlarmRecord', record, NULL) FROM events"

_decode = msgspec.json.Decoder(AlarmRecord).decode


class _Event(NamedTuple):
    run: int
    number: int
    time_ns: int
    record: AlarmRecord

    @property
    def key(self) -> tuple[int, str, str]:
        return self.run, self.record.alarm, self.record.subject


@dataclass
class _Spell:
    start: _Event
    end: _Event | None
    detail: str  # the last that was given


def alarm_history(
    database: sqlite3.Connection, before: str = "", live_run: int | None = None
) -> dict[str, Any]:
    """`before` is the last page's `next`. `live_run` is that of a daemon known to be running."""
    run, number, *numbers = _parsed(before)
    query = f"{_SELECT} WHERE run = ? AND number IN ({','.join('?' * len(numbers))})"
    ends = _events(database.execute(query, (run, *numbers)).fetchall())
    query = f"{_SELECT} WHERE (run, number) < (?, ?) ORDER BY run DESC, number DESC LIMIT ?"
    window = database.execute(query, (run, number, WINDOW)).fetchall()
    events = _events(window)
    spells = _spells(ends, events)
    page, cursor = spells[:PAGE], None
    if len(spells) > PAGE or len(window) == WINDOW:
        cut = (page[-1].start if len(spells) > PAGE else window[-1])[:2]
        # A start counts too: it may turn out to have restated one from beyond the window.
        starts = {spell.start[:2] for spell in page}
        ends += [e for e in events if e[:2] >= cut and (e[:2] in starts or not e.record.active)]
        carried = {each.key: each.number for each in ends if each.run == cut[0]}
        cursor = ".".join(map(str, (*cut, *carried.values())))
    return {"alarms": _rows(database, page, live_run), "next": cursor}


def _parsed(cursor: str) -> list[int]:
    if cursor and not _CURSOR.fullmatch(cursor):
        raise BadInputError(mistake("history", "before", cursor, "must be a page's `next`"))
    parts = [min(int(part), END_OF_TIME) for part in cursor.split(".") if part]
    return parts or [END_OF_TIME, 0]


def _events(rows: list[tuple[int, int, int, str | None]]) -> list[_Event]:
    return [_Event(run, n, time_ns, _decode(text)) for run, n, time_ns, text in rows if text]


def _spells(later: list[_Event], events: list[_Event]) -> list[_Spell]:
    ends, spells = {each.key: each for each in later}, []
    standing: dict[tuple[int, str, str], _Spell] = {}
    for event in events:
        if not event.record.active:
            ends[event.key] = event
            standing.pop(event.key, None)
        elif spell := standing.get(event.key):
            spell.start = event
        else:
            standing[event.key] = _Spell(event, ends.get(event.key), event.record.detail)
            spells.append(standing[event.key])
    return sorted(spells, key=lambda spell: spell.start[:2], reverse=True)


def _rows(
    database: sqlite3.Connection, page: list[_Spell], live_run: int | None
) -> list[dict[str, Any]]:
    seen, rows = _acknowledgements(database, [spell.start for spell in page]), []
    for spell in page:
        start, end, record = spell.start, spell.end, spell.start.record
        if end:
            ended, end_ns = "restated" if end.record.active else "cleared", end.time_ns
            # By the clock that nobody sets.
            stood_ns = end.record.now - record.now
        else:
            ended, end_ns = _left_open(database, start.run, live_run)
            stood_ns = max(end_ns - start.time_ns, 0)
        own = seen[record.alarm, record.subject]
        at = bisect_left(own, (start.time_ns,))
        # The board reads the clock a moment after the journal does.
        by = own[at] if at < len(own) and own[at][1] <= start.time_ns + SECOND else None
        rows.append(
            {
                "alarm": record.alarm,
                "subject": record.subject,
                "detail": spell.detail,
                "stops_feeder": ALARMS[record.alarm].stops_feeder,
                "since_ns": start.time_ns,
                "ended": ended,
                "ended_ns": None if ended == "standing" else end_ns,
                "seconds": None if ended == "standing" else round(stood_ns / SECOND, 3),
                "acknowledged_by": by and by[2],
                "acknowledged_ns": by and by[0],
            }
        )
    return rows


def _left_open(database: sqlite3.Connection, run: int, live_run: int | None) -> tuple[str, int]:
    """Why an alarm has no end, and the last that is known of its run."""
    query = "SELECT alive_ns, ended, run < (SELECT max(run) FROM runs) FROM runs WHERE run = ?"
    alive_ns, ended, followed = database.execute(query, (run,)).fetchone()
    if ended or followed:
        return "shut_down" if ended else "killed", alive_ns
    return "standing" if run == live_run else "silent", alive_ns


def _acknowledgements(
    database: sqlite3.Connection, starts: list[_Event]
) -> dict[tuple[str, str], list[tuple[int, int, str]]]:
    """By alarm and subject, oldest first: when, of the comings since when, and by whom."""
    found: dict[tuple[str, str], list[tuple[int, int, str]]] = defaultdict(list)
    query = """
        SELECT time_ns, json_extract(detail, '$.first_ns'), who, json_extract(detail, '$.subject')
        FROM changes WHERE kind = ? AND subject = ? ORDER BY id DESC"""
    oldest_ns = min((each.time_ns for each in starts), default=0)
    for alarm in {each.record.alarm for each in starts}:
        for time_ns, first_ns, who, subject in database.execute(query, (ACKNOWLEDGE, alarm.value)):
            if time_ns < oldest_ns:
                break
            found[alarm, subject].append((time_ns, first_ns, who))
    for each in found.values():
        each.sort()
    return found
