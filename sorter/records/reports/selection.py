"""Turns what a user typed into the lots, or the span of time, that is meant."""

import sqlite3
import time
import unicodedata
from datetime import date as Date
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from sorter.core.errors import BadInputError, mistake
from sorter.records import queries
from sorter.records.entries import BATCHES, Lot
from sorter.records.reports.local_time import day_of, local, moment_of, ns_of, worded
from sorter.records.summary import END_OF_TIME


class Selection(NamedTuple):
    """The first three are the arguments of `tallies.summaries` and `tallies.rows_of`."""

    lots: tuple[int, ...] | None  # None for all, with reruns and batches
    from_ns: int
    to_ns: int
    title: str


EVERYTHING = Selection(None, 0, END_OF_TIME, "the whole journal")


def selected(
    database: sqlite3.Connection,
    lot: str | None = None,
    shift: str | None = None,
    date: str | None = None,
    from_: str | None = None,
    to: str | None = None,
    now_ns: int | None = None,
) -> Selection:
    """`EVERYTHING` if nothing is given. A date without a shift is that calendar day."""
    now_ns = now_ns or time.time_ns()
    ways = (lot,), (shift, date), (from_, to)
    if sum(any(each is not None for each in way) for way in ways) > 1:
        raise BadInputError("give only one of --lot; --shift and --date; --from and --to")
    if lot is not None:
        return of_lots(database, lots_called(database, lot))
    if shift is not None:
        day = None if date is None else day_of("--date", date, now_ns)
        return _shift(database, shift, day, now_ns)
    if date is not None:
        text = str(day_of("--date", date, now_ns))
        return _period(text, text, now_ns)._replace(title=f"day {text}")
    return EVERYTHING if from_ is None and to is None else _period(from_, to, now_ns)


def lots_called(database: sqlite3.Connection, text: str) -> list[Lot]:
    """A name comes before a number. It means each part of a resumed lot, without its reruns."""
    name = unicodedata.normalize("NFC", text).strip().encode(errors="replace").decode()
    if named := queries.lots(database, "WHERE name = ? ORDER BY id", (name,)):
        kind = "product" if any(lot.kind == "product" for lot in named) else named[-1].kind
        return [lot for lot in named if lot.kind == kind]
    number = name.removeprefix("#")
    if number.isdecimal() and len(number) < 19:
        if found := queries.lots(database, "WHERE id = ?", (int(number),)):
            return found
    elif name == "last" and (found := last_lots(database)):
        return found
    latest = queries.lots(database, "ORDER BY id DESC LIMIT 5")
    known = ", ".join(repr(each) for each in dict.fromkeys(lot.name for lot in latest))
    hint = f"the latest are {known} (see `sorter lot list`)" if known else "none was ever started"
    raise BadInputError(mistake("lot", "--lot", text, f"is no lot's name or number; {hint}"))


def last_lots(database: sqlite3.Connection) -> list[Lot]:
    """The parts of the lot or rerun that was started last."""
    for last in queries.lots(
        database, "WHERE kind NOT IN (?,?,?) ORDER BY id DESC LIMIT 1", BATCHES
    ):
        return lots_called(database, last.name) if last.kind == "product" else [last]
    return []


def of_lots(database: sqlite3.Connection, lots: list[Lot]) -> Selection:
    last = lots[-1]
    word = {"product": "lot", "rerun": "rerun of lot"}.get(last.kind, "batch")
    title = f"{word} {last.name}"
    alike = queries.lots(database, "WHERE name = ? AND kind = ?", (last.name, last.kind))
    if len(alike) > len(lots):
        title += f" (number {last.id} alone, of {len(alike)} under that name)"
    return Selection(tuple(lot.id for lot in lots), 0, END_OF_TIME, title)


def _period(from_: str | None, to: str | None, now_ns: int) -> Selection:
    from_ns = 0 if from_ is None else moment_of("--from", from_, now_ns)
    to_ns = END_OF_TIME if to is None else moment_of("--to", to, now_ns, day_ends=True)
    if to_ns <= from_ns:
        raise BadInputError(mistake("period", "--to", to, f"must be after {worded(from_ns)}"))
    ends = [f"from {worded(from_ns)}"] * (from_ is not None)
    ends += [] if to is None else [f"to {worded(to_ns)}"]
    return Selection(None, from_ns, to_ns, f"period {' '.join(ends)}")


def _shift(database: sqlite3.Connection, name: str, day: Date | None, now_ns: int) -> Selection:
    """A shift's date is the day that it starts on."""
    if not (run := queries.last_run(database)):
        raise BadInputError("the line has not run yet, so its shifts are not known")
    shifts = run.record.shifts
    relative = name not in shifts and name in ("current", "last")
    if not (relative or name in shifts):
        allowed = f"must be one of {', '.join(map(repr, shifts))}, or current or last"
        raise BadInputError(mistake("shift", "--shift", name, allowed))
    if relative and day:
        raise BadInputError(mistake("shift", "--date", str(day), "needs a shift's own name"))
    around = day or local(now_ns).date()
    starts = sorted(
        (datetime.fromisoformat(f"{around + timedelta(days)}T{clock}"), each)
        for days in range(-2, 2)
        for each, clock in shifts.items()
    )
    fitting = [
        (start, end, each)
        for (start, each), (end, _) in pairwise(starts)
        if (relative or each == name) and (start.date() == day if day else ns_of(start) <= now_ns)
    ]
    start, end, name = fitting[-2 if relative and name == "last" else -1]
    title = f"shift {name} of {start.date()} ({start:%H:%M} to {end:%H:%M})"
    return Selection(None, ns_of(start), ns_of(end), title)


def counted_lots(database: sqlite3.Connection, selection: Selection) -> tuple[int, ...]:
    """Those whose items are in the totals. For a period: product, and items in no lot."""
    if selection.lots is not None:
        return selection.lots
    return 0, *(lot for (lot,) in database.execute("SELECT id FROM lots WHERE kind = 'product'"))
