"""Sums of a few thousand items each, so that no report has to read every row.

They are also the index that leads from a lot or a time to its rows, and outlive those.
"""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from sorter.core.record import ItemRecord, Result
from sorter.core.units import SECOND
from sorter.core.views import station_of
from sorter.records.rows import Row, select

MOST_ITEMS = 4096
MINUTE_NS = 60 * SECOND
LONGEST_NS = 10 * MINUTE_NS
END_OF_TIME = 2**63 - 1
SIZES = "length_mm", "width_mm", "area_mm2"


class Ending(NamedTuple):
    lane: int
    grade: str | None
    reject: bool
    ordered: str | None
    result: str
    went: str | None
    reason: str | None


def went(record: ItemRecord) -> str | None:
    """The exit that it is counted under. None: unknown."""
    return record.ordered if record.result in (Result.MEASURED, Result.SENT) else record.exit


class Summary:
    """Each part counts items by a key."""

    def __init__(self) -> None:
        self.endings: Counter[Any] = Counter()  # the fields of an `Ending`
        self.recipes: Counter[Any] = Counter()  # the digests of the recipe and of each model
        self.minutes: Counter[Any] = Counter()  # (minutes since 1970, exit)
        self.classes: Counter[Any] = Counter()  # (output, label); None for an unknown object
        self.values: Counter[Any] = Counter()  # (name, number to four figures, or size to three)
        self.from_ns, self.to_ns = END_OF_TIME, 0

    @property
    def _parts(self) -> tuple[Counter[Any], ...]:
        return self.endings, self.recipes, self.minutes, self.classes, self.values

    def add(self, row: Row) -> None:
        r, values = row.record, self.values
        self.from_ns, self.to_ns = min(self.from_ns, row.time_ns), max(self.to_ns, row.time_ns)
        if row.completes:
            return
        exit_ = went(r)
        self.endings[r.lane, r.grade, r.reject, r.ordered, r.result, exit_, r.reason] += 1
        self.recipes[r.recipe, *r.models.values()] += 1
        self.minutes[row.time_ns // MINUTE_NS, exit_] += 1
        for name, output in r.outputs.items():
            if output.unknown or output.value is None:
                self.classes[name, None if output.unknown else output.label] += 1
            else:
                values[name, float(f"{output.value:.4g}")] += 1
            for part, share in output.shares.items():
                values[f"{name}.{part}_percent", round(share)] += 1
        if r.length_mm is not None:
            values["length_mm", float(f"{r.length_mm:.3g}")] += 1
        for view, reading in r.readings.items():
            if reading.measures and view == station_of(view):
                for size in SIZES:
                    if size in reading.measures:
                        values[f"{view}.{size}", float(f"{reading.measures[size]:.3g}")] += 1

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(self._parts)

    def merge(self, packed: bytes, from_ns: int, to_ns: int) -> None:
        self.from_ns, self.to_ns = min(self.from_ns, from_ns), max(self.to_ns, to_ns)
        for ours, theirs in zip(self._parts, msgspec.msgpack.decode(packed), strict=True):
            ours.update(theirs)


def tallied_to(database: sqlite3.Connection) -> int:
    """Rows beyond this place are in no tally yet."""
    return int(database.execute("SELECT coalesce(max(last), 0) FROM tallies").fetchone()[0])


class Block:
    """The tallies that are being gathered. A crash loses nothing, as their rows are stored."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.last = tallied_to(database)
        self._first, self._began_ns = self.last + 1, 0
        self._lots: dict[int, Summary] = defaultdict(Summary)
        for row in select(database, "WHERE place > ?", (self.last,)):
            self._count(row)

    def add(self, row: Row) -> None:
        full = row.place - self._first >= MOST_ITEMS
        if full or not 0 <= row.time_ns - self._began_ns < LONGEST_NS:
            self.close()
        self._count(row)

    def close(self) -> None:
        for lot, each in self._lots.items():
            columns = self._first, self.last, lot, each.from_ns, each.to_ns, each.pack()
            self._database.execute("INSERT INTO tallies VALUES (?,?,?,?,?,?)", columns)
        self._lots.clear()
        self._first = self.last + 1

    def _count(self, row: Row) -> None:
        if not self._lots:
            self._began_ns = row.time_ns
        self._lots[row.record.lot].add(row)
        self.last = row.place


def summaries(
    database: sqlite3.Connection,
    lots: Collection[int] | None = None,
    from_ns: int = 0,
    to_ns: int = END_OF_TIME,
) -> dict[int, Summary]:
    """By lot, of the items recorded from `from_ns` and before `to_ns`."""
    found: dict[int, Summary] = defaultdict(Summary)
    for first, last, lot, begins, ends, packed in _blocks(database, lots, from_ns, to_ns):
        if packed and from_ns <= begins and ends < to_ns:
            found[lot].merge(packed, begins, ends)
        else:
            for row in _rows(database, first, last, [lot] if packed else lots, from_ns, to_ns):
                found[row.record.lot].add(row)
    return dict(found)


def rows_of(
    database: sqlite3.Connection,
    lots: Collection[int] | None = None,
    from_ns: int = 0,
    to_ns: int = END_OF_TIME,
) -> Iterator[Row]:
    """The same items one by one, in the order of storing."""
    blocks = _blocks(database, lots, from_ns, to_ns)
    for first, last in sorted({(first, last) for first, last, *_ in blocks}):
        yield from _rows(database, first, last, lots, from_ns, to_ns)


def _blocks(
    database: sqlite3.Connection, lots: Collection[int] | None, from_ns: int, to_ns: int
) -> Iterable[tuple[int, int, int, int, int, bytes | None]]:
    query = f"SELECT * FROM tallies WHERE to_ns >= ? AND from_ns < ? {_among(lots)}"
    yield from database.execute(query, (from_ns, to_ns))
    yield tallied_to(database) + 1, END_OF_TIME, 0, 0, 0, None


def _rows(
    database: sqlite3.Connection,
    first: int,
    last: int,
    lots: Collection[int] | None,
    from_ns: int,
    to_ns: int,
) -> Iterator[Row]:
    clause = f"WHERE place BETWEEN ? AND ? AND time_ns >= ? AND time_ns < ? {_among(lots)}"
    return select(database, clause, (first, last, from_ns, to_ns))


def _among(lots: Collection[int] | None) -> str:
    return "" if lots is None else f"AND lot IN ({','.join(str(int(lot)) for lot in lots)})"
