"""Sums of a few thousand items each, and of each hour, so that no report has to read every row.

They are also the index that leads from a lot or a time to its rows, and outlive those.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from sorter.core.units import HOUR_NS, MINUTE_NS
from sorter.records.rows import Row, select
from sorter.records.summary import END_OF_TIME, Summary

MOST_ITEMS = 4096
# No tally crosses a multiple of this, so a shift's sums stay exact when its rows are gone.
SLOT_NS = 5 * MINUTE_NS


class _Tally(NamedTuple):
    first: int  # places, between which other lots' rows may lie
    last: int
    lot: int
    from_ns: int  # of the earliest row and of the latest
    to_ns: int
    packed: bytes

    def within(self, from_ns: int, to_ns: int) -> bool:
        return from_ns <= self.from_ns and self.to_ns < to_ns


def tallied_to(database: sqlite3.Connection) -> int:
    """Rows beyond this place are in no tally yet."""
    return int(database.execute("SELECT coalesce(max(last), 0) FROM tallies").fetchone()[0])


def store(database: sqlite3.Connection, first: int, last: int, lot: int, summary: Summary) -> None:
    """One lot's share of the rows in those places, which are all of one hour."""
    tally = _Tally(first, last, lot, summary.from_ns, summary.to_ns, summary.pack())
    database.execute("INSERT INTO tallies VALUES (?,?,?,?,?,?)", tally)
    hour, whole = tally.from_ns // HOUR_NS, Summary()
    for each in [tally, *_read(database, "hours", "lot = ? AND hour = ?", lot, hour)]:
        whole.merge(each.packed, each.from_ns, each.to_ns)
        first = min(first, each.first)
    columns = first, last, lot, whole.from_ns, whole.to_ns, hour, whole.pack()
    database.execute("INSERT OR REPLACE INTO hours VALUES (?,?,?,?,?,?,?)", columns)


class Block:
    """The tallies that are being gathered. A crash loses nothing, as their rows are stored."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.last = tallied_to(database)
        self._first, self._slot = self.last + 1, 0
        self._lots: dict[int, Summary] = defaultdict(Summary)
        for row in select(database, "WHERE place > ?", (self.last,)):
            self.add(row)

    def add(self, row: Row) -> None:
        slot = row.time_ns // SLOT_NS
        if slot != self._slot or row.place - self._first >= MOST_ITEMS:
            self.close()
        self._lots[row.record.lot].add(row)
        self.last, self._slot = row.place, slot

    def close(self) -> None:
        for lot, summary in self._lots.items():
            store(self._database, self._first, self.last, lot, summary)
        self._lots.clear()
        self._first = self.last + 1


def summaries(
    database: sqlite3.Connection,
    lots: Collection[int] | None = None,
    from_ns: int = 0,
    to_ns: int = END_OF_TIME,
    under: Callable[[int], int] = int,
) -> dict[int, Summary]:
    """By lot, or by what `under` makes of it: the items recorded from `from_ns` until `to_ns`."""
    found: dict[int, Summary] = defaultdict(Summary)
    for tally in _cover(database, lots, from_ns, to_ns):
        first, last, lot, begins, ends, packed = tally
        if tally.within(from_ns, to_ns):
            found[under(lot)].merge(packed, begins, ends)
        elif _all_there(database, first, last):
            for row in _rows(database, first, last, [lot], from_ns, to_ns):
                found[under(lot)].add(row)
        else:
            # It goes by its middle, so that two periods that meet still count it once.
            (doubtful := Summary()).merge(packed, begins, ends)
            found[under(lot)].inexact += doubtful.endings.total()
            if from_ns <= (begins + ends) // 2 < to_ns:
                found[under(lot)].merge(packed, begins, ends)
    for row in _rows(database, tallied_to(database) + 1, END_OF_TIME, lots, from_ns, to_ns):
        found[under(row.record.lot)].add(row)
    return dict(found)


def rows_of(
    database: sqlite3.Connection,
    lots: Collection[int] | None = None,
    from_ns: int = 0,
    to_ns: int = END_OF_TIME,
    only: str = "1",
) -> Iterator[Row]:
    """The same items one by one, in the order of storing. `only` is a condition in SQL of ours.

    No query stays open between rows, so outside a transaction a slow reader holds up nothing.
    """
    oldest, newest = (
        database.execute(f"SELECT coalesce({end}(place), 0) FROM items").fetchone()[0]
        for end in ("min", "max")
    )
    places = [(tallied_to(database) + 1, newest)]
    places += [(each.first, each.last) for each in _cover(database, lots, from_ns, to_ns)]
    for first, last in sorted(places):
        for start in range(max(first, oldest), min(last, newest) + 1, MOST_ITEMS):
            oldest = min(start + MOST_ITEMS - 1, last, newest) + 1
            yield from list(_rows(database, start, oldest - 1, lots, from_ns, to_ns, only))


def recorded_between(database: sqlite3.Connection, lot: int) -> tuple[int, int] | None:
    """The times of a lot's first and last records."""
    query = "SELECT min(time_ns), max(time_ns) FROM items WHERE place > ? AND lot = ?"
    found = database.execute(query, (tallied_to(database), lot)).fetchall()
    found += database.execute("SELECT min(from_ns), max(to_ns) FROM hours WHERE lot = ?", (lot,))
    times = [time_ns for ends in found for time_ns in ends if time_ns is not None]
    return (min(times), max(times)) if times else None


def _cover(
    database: sqlite3.Connection, lots: Collection[int] | None, from_ns: int, to_ns: int
) -> Iterator[_Tally]:
    """Whole hours where they fit, and the tallies of the others."""
    overlapping = "to_ns >= ? AND from_ns < ?"
    clause = f"hour BETWEEN ? AND ? AND {overlapping} {_among(lots)}"
    for hour in _read(
        database, "hours", clause, from_ns // HOUR_NS, to_ns // HOUR_NS, from_ns, to_ns
    ):
        if hour.within(from_ns, to_ns):
            yield hour
            continue
        # Its times too, since after a step of the clock its places hold other hours' rows.
        times = max(from_ns, hour.from_ns), min(to_ns, hour.to_ns + 1)
        clause = f"last BETWEEN ? AND ? AND lot = ? AND {overlapping}"
        table = "tallies INDEXED BY tallies_by_last"
        yield from _read(database, table, clause, hour.first, hour.last, hour.lot, *times)


def _read(database: sqlite3.Connection, table: str, clause: str, *values: int) -> Iterator[_Tally]:
    query = f"SELECT first, last, lot, from_ns, to_ns, summary FROM {table} WHERE {clause}"
    return map(_Tally._make, database.execute(query, values))


def _all_there(database: sqlite3.Connection, first: int, last: int) -> bool:
    query = "SELECT count(*) FROM items WHERE place BETWEEN ? AND ?"
    return bool(database.execute(query, (first, last)).fetchone()[0] > last - first)


def _rows(
    database: sqlite3.Connection,
    first: int,
    last: int,
    lots: Collection[int] | None,
    from_ns: int,
    to_ns: int,
    only: str = "1",
) -> Iterator[Row]:
    clause = f"WHERE place BETWEEN ? AND ? AND time_ns >= ? AND time_ns < ? {_among(lots)}"
    return select(database, f"{clause} AND ({only})", (first, last, from_ns, to_ns))


def _among(lots: Collection[int] | None) -> str:
    return "" if lots is None else f"AND lot IN ({','.join(str(int(lot)) for lot in lots)})"
