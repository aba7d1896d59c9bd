"""Writes the event stream into the journal."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from heapq import merge
from pathlib import Path

import msgspec
from msgspec.structs import astuple

from sorter.core.errors import BadInputError
from sorter.core.line import MAX_IN_FLIGHT
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord, Record
from sorter.records.entries import Change, Entry, Lot, Numbered, Product, Run, RunEnded, Shadowed
from sorter.records.rows import INSERT, Row, columns_of, select
from sorter.records.schema import FORMAT, TABLES, connect, reading
from sorter.records.tallies import Block

LEFT_ON_THE_BELT = 64 * MAX_IN_FLIGHT  # more rows than a run's end can leave open
MAX_WAL_BYTES = 64 << 20


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._block: Block | None = None
        try:
            self.database = connect(path, TABLES, FORMAT)
            self.database.execute("PRAGMA synchronous = FULL")
            self.database.execute(f"PRAGMA journal_size_limit = {MAX_WAL_BYTES}")
        except sqlite3.Error as error:
            raise BadInputError(f"{path}: cannot open the journal: {error}") from None

    def append(self, entries: Sequence[Numbered]) -> None:
        """Of one run. All or none are stored, and each only once, so they can be sent again."""
        if not entries:
            return
        database, run = self.database, entries[0].run
        block, self._block = self._block, None  # it is read anew after a failure
        with database:
            database.execute("BEGIN IMMEDIATE")
            block = block or Block(database)
            database.execute("INSERT OR IGNORE INTO runs (run, stored) VALUES (?, 0)", (run,))
            (stored,) = database.execute("SELECT stored FROM runs WHERE run = ?", (run,)).fetchone()
            for entry in entries:
                if entry.number > stored:
                    stored = entry.number
                    self._store(entry, block)
            query = "UPDATE runs SET stored = ?, alive_ns = ? WHERE run = ?"
            database.execute(query, (stored, entries[-1].time_ns, run))
        self._block = block
        if any(isinstance(entry.record, RunEnded) for entry in entries):
            with suppress(sqlite3.Error):  # so that a stopped line's file is whole by itself
                database.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def alive(self, run: int, time_ns: int) -> None:
        """So that the gap after a kill is known on an idle line too."""
        with self.database as database:
            query = "UPDATE runs SET alive_ns = ? WHERE run = ? AND NOT ended"
            database.execute(query, (time_ns, run))

    def note(self, records: Iterable[Lot | Change | Product]) -> None:
        """From outside any run: all or none."""
        try:
            with self.database:
                for record in records:
                    self._store_note(time.time_ns(), record)
        except sqlite3.Error as error:
            raise BadInputError(f"{self._path}: cannot write the journal: {error}") from None

    def close(self) -> None:
        self.database.close()

    def _store(self, entry: Numbered, block: Block) -> None:
        execute, r = self.database.execute, entry.record
        if isinstance(r, ItemRecord):
            completes = self._left_open(r, block.last) if r.reason is Reason.EARLIER_RUN else None
            row = Row(block.last + 1, entry.run, entry.number, entry.time_ns, r, completes)
            execute(INSERT, columns_of(row))
            block.add(row)
        elif isinstance(r, Shadowed):
            columns = r.product, r.item, entry.run, r.exit, r.live_exit, _text(r)
            execute("INSERT OR REPLACE INTO shadow VALUES (?,?,?,?,?,?)", columns)
        elif isinstance(r, Lot | Change | Product):
            self._store_note(entry.time_ns, r)
        elif isinstance(r, Run):
            execute("UPDATE runs SET record = ? WHERE run = ?", (_text(r), entry.run))
        elif isinstance(r, RunEnded):
            execute("UPDATE runs SET ended = 1 WHERE run = ?", (entry.run,))
            block.close()
        else:
            key = entry.run, entry.number, entry.time_ns
            execute("INSERT INTO events VALUES (?,?,?,?,?)", (*key, type(r).__name__, _text(r)))

    def _store_note(self, time_ns: int, r: Lot | Change | Product) -> None:
        if isinstance(r, Product):
            about = r.id, r.plan.name, r.plan.digest, _text(r)
            self.database.execute("INSERT OR IGNORE INTO products VALUES (?,?,?,?)", about)
        elif isinstance(r, Lot):
            self.database.execute(
                "INSERT OR REPLACE INTO lots VALUES (?,?,?,?,?,?,?,?)", astuple(r)
            )
        else:
            columns = time_ns, r.who, r.kind, r.subject, msgspec.json.encode(r.detail).decode()
            self.database.execute("INSERT INTO changes VALUES (NULL,?,?,?,?,?)", columns)

    def _left_open(self, record: ItemRecord, last: int) -> int | None:
        clause = "WHERE place > ? AND lane = ? AND tag = ? ORDER BY place DESC LIMIT 1"
        for row in select(
            self.database, clause, (last - LEFT_ON_THE_BELT, record.lane, record.tag)
        ):
            if (row.record.reason, row.record.boot) == (Reason.SHUT_DOWN, record.boot):
                return row.record.item
        return None


def _text(record: Entry) -> str:
    return msgspec.json.encode(record).decode()


def note(path: Path, *records: Lot | Change) -> None:
    """Adds to a journal that exists, whether or not its line is running."""
    with reading(path), closing(Journal(path)) as journal:
        journal.note(records)


def read_records(path: Path, from_run: int = 0, last: int | None = None) -> Iterator[Record]:
    """The core's records, in their order. Of the items, only the `last` so many, if given."""
    decode = msgspec.json.Decoder(Record).decode
    with reading(path) as database:
        query = "SELECT run, number, record FROM events WHERE run >= ? AND kind != 'Lost'"
        query += " ORDER BY run, number"
        others = ((run, n, decode(text)) for run, n, text in database.execute(query, (from_run,)))
        clause = "WHERE run >= ? AND place > coalesce((SELECT max(place) FROM items) - ?, 0)"
        rows = select(database, f"{clause} ORDER BY place", (from_run, last))
        items = ((row.run, row.number, row.record) for row in rows)
        for _, _, record in merge(items, others, key=lambda each: each[:2]):
            yield record
