"""What the daemon under test has added to a journal, which may hold earlier runs too."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import msgspec

from sorter.core.modes import Wish
from sorter.core.record import Record
from sorter.records import queries
from sorter.records.entries import Lost
from sorter.records.journal import read_records
from sorter.records.queries import PUT_IN_FORCE
from sorter.records.schema import FILE_NAME, reading


class Written:
    def __init__(self, state: Path) -> None:
        """Before the daemon starts."""
        self._path = state / FILE_NAME
        with reading(self._path) as database:
            self._run, self._change = (
                database.execute(f"SELECT coalesce(max({key}), 0) FROM {table}").fetchone()[0]
                for key, table in (("run", "runs"), ("id", "changes"))
            )

    def records(self, last: int | None = None) -> Iterator[Record]:
        return read_records(self._path, self._run + 1, last)

    def products(self) -> list[tuple[int, str]]:
        """Each that came into force and that the journal describes, with its monotonic time."""
        return self._changes(f"kind IN {PUT_IN_FORCE} AND subject IN (SELECT id FROM products)")

    def bypasses(self) -> list[tuple[int, int]]:
        """From when until when an operator had asked for one."""
        wishes = [*self._changes("kind = 'wish'"), (time.monotonic_ns(), "")]
        return [(a, b) for (a, wish), (b, _) in pairwise(wishes) if wish == Wish.BYPASS]

    def _changes(self, condition: str) -> list[tuple[int, str]]:
        clause, epoch_ns = f"WHERE id > ? AND {condition}", time.time_ns() - time.monotonic_ns()
        with reading(self._path) as database:
            changes = queries.changes(database, clause, [self._change])
            return [(time_ns - epoch_ns, change.subject) for time_ns, change in changes]

    def lost(self) -> dict[str, int]:
        """By the daemon's own count."""
        lost = Counter(records=0, events=0, readings=0)
        query = "SELECT record FROM events WHERE run > ? AND kind = 'Lost'"
        with reading(self._path) as database:
            for (text,) in database.execute(query, [self._run]):
                entry = msgspec.json.decode(text, type=Lost)
                lost[entry.what] += entry.count
        return dict(lost)
