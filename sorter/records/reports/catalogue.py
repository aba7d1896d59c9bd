"""What there is to report on, newest first, a page at a time."""

import sqlite3
import time
import unicodedata
from datetime import date, timedelta
from typing import Any

from sorter.records import queries
from sorter.records.reports.local_time import day_of, iso, local
from sorter.records.reports.report import about_lot
from sorter.records.reports.selection import selected
from sorter.records.summary import END_OF_TIME

LOTS_A_PAGE, DAYS_A_PAGE = 30, 14

_FOUND = """
WHERE id < ? AND instr(lower(name || char(10) || supplier || char(10) || variety), lower(?))
AND (kind != 'product' OR NOT EXISTS (
    SELECT 1 FROM lots part WHERE part.name = lots.name AND part.kind = 'product'
    AND part.id > lots.id
))
ORDER BY id DESC LIMIT ?"""


def lots_found(database: sqlite3.Connection, find: str, before: int | None) -> dict[str, Any]:
    """A lot that was resumed is listed once, as its last part."""
    wanted = unicodedata.normalize("NFC", find).strip()
    found = queries.lots(database, _FOUND, (before or END_OF_TIME, wanted, LOTS_A_PAGE + 1))
    rows = [about_lot(lot.id, lot) for lot in found[:LOTS_A_PAGE]]
    return {"lots": rows, "next": rows[-1]["number"] if len(found) > len(rows) else None}


def days_until(database: sqlite3.Connection, until: str | None) -> dict[str, Any]:
    """Each with those of its shifts that have begun. By default, until the line last ran."""
    if not (last := queries.last_run(database)):
        return {"days": [], "next": None}
    (first_ns,) = database.execute("SELECT min(run) FROM runs").fetchone()
    now_ns, shifts = max(time.time_ns(), last.alive_ns), last.record.shifts
    newest = day_of("until", until, now_ns) if until else local(last.alive_ns).date()
    newest, oldest = min(newest, local(now_ns).date()), local(first_ns).date()

    def listed(day: date) -> dict[str, Any]:
        names = sorted(shifts, key=shifts.__getitem__, reverse=True)
        spans = {name: selected(database, shift=name, date=str(day)) for name in names}
        begun = [
            {"name": name, "from": iso(span.from_ns), "to": iso(span.to_ns)}
            for name, span in spans.items()
            if span.from_ns <= now_ns and span.to_ns > first_ns
        ]
        return {"date": str(day), "shifts": begun}

    # A night shift may have begun on the day before the first run.
    count = (newest - oldest).days + 2
    days = [listed(newest - timedelta(back)) for back in range(min(count, DAYS_A_PAGE))]
    more = str(newest - timedelta(DAYS_A_PAGE)) if count > DAYS_A_PAGE else None
    return {"days": [d for d in days if d["shifts"] or d["date"] >= str(oldest)], "next": more}


def item_numbers(database: sqlite3.Connection) -> dict[str, int | None]:
    query = "SELECT (SELECT min(item) FROM items), (SELECT max(item) FROM items)"
    return dict(zip(("first", "last"), database.execute(query).fetchone(), strict=True))
