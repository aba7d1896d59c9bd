"""The crops and spectra that are kept beside the journal.

Most are in files by the hour, so that the oldest can go at no cost. Those that a person
collected or labelled are in one more, which nothing deletes.
"""

import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from sorter.core.errors import BadInputError
from sorter.core.units import HOUR_NS, SECOND
from sorter.records.readings import unpack_readings, without_wavelengths
from sorter.records.schema import connect
from sorter.records.topics import Why
from sorter.sensing.arrays import Pixels

FORMAT = 1
FOLDER, COLLECTED = "pictures", "collected.sqlite"
NAME = re.compile(r"(\d{4}-\d\d-\d\dT\d\dZ)(?:-(\d{1,9}))?\.sqlite", re.ASCII)  # hour, part
PAGE_BYTES = 16384  # fewer calls for each picture than with SQLite's own
MAX_WAL_BYTES = 8 << 20
TABLES = f"""
PRAGMA page_size = {PAGE_BYTES};
CREATE TABLE kept (item INTEGER, run INTEGER, why TEXT, readings BLOB, UNIQUE (item, run));
CREATE TABLE wavelengths (digest BLOB PRIMARY KEY, nm BLOB);
"""

T = TypeVar("T")


class Kept(NamedTuple):
    item: int
    run: int  # a power cut can let the next run use an item's number again
    time_ns: int  # of its record
    why: Why
    readings: bytes


def file_for(state: Path, time_ns: int, why: Why | None = None) -> Path:
    hour = time.strftime("%Y-%m-%dT%HZ", time.gmtime(time_ns // SECOND))
    return state / COLLECTED if why == "collected" else state / FOLDER / f"{hour}.sqlite"


def _parts(hour: Path) -> list[tuple[int, Path]]:
    """An hour goes on in further files once one is large."""
    named = ((NAME.fullmatch(path.name), path) for path in hour.parent.glob(f"{hour.stem}*"))
    return sorted((int(name[2] or 1), path) for name, path in named if name)


class Keeper:
    def __init__(self, state: Path) -> None:
        self.most_bytes = 1 << 30
        self.path: Path | None = None  # the hour's file that is open
        self._state = state
        self._open: dict[int | None, sqlite3.Connection] = {}  # by hour; None for the collected

    def keep(self, items: Iterable[Kept]) -> None:
        files: dict[int | None, list[tuple[object, ...]]] = {}
        rest = dict[bytes, bytes]()
        for item, run, time_ns, why, readings in items:
            row = item, run, why, without_wavelengths(readings, rest)
            files.setdefault(_hour(time_ns, why), []).append(row)
        for hour, rows in files.items():
            with self._changing(hour) as database:
                database.executemany("INSERT OR IGNORE INTO kept VALUES (?,?,?,?)", rows)
                database.executemany("INSERT OR IGNORE INTO wavelengths VALUES (?,?)", rest.items())

    def probe(self, time_ns: int, why: Why) -> None:
        """Raises as `keep` would, if that file cannot be written."""
        with self._changing(_hour(time_ns, why)) as database:
            database.execute(f"PRAGMA user_version = {FORMAT}")

    def close(self) -> None:
        for hour in [*self._open]:
            self._close(hour)

    @contextmanager
    def _changing(self, hour: int | None) -> Iterator[sqlite3.Connection]:
        try:
            with self._open.get(hour) or self._connect(hour) as database:
                yield database
            (pages,) = database.execute("PRAGMA page_count").fetchone()
        except sqlite3.Error:
            self._close(hour)
            raise
        if hour is not None and pages * PAGE_BYTES >= self.most_bytes:
            self._close(hour)

    def _connect(self, hour: int | None) -> sqlite3.Connection:
        path = self._state / COLLECTED
        if hour is not None:
            for other in self._open.keys() - {None}:
                self._close(other)
            first = file_for(self._state, hour * HOUR_NS)
            first.parent.mkdir(exist_ok=True)
            number, path = [(1, first), *_parts(first)][-1]
            with suppress(FileNotFoundError):
                if path.stat().st_size >= self.most_bytes:
                    path = first.with_stem(f"{first.stem}-{number + 1}")
            self.path = path
        self._open[hour] = database = connect(path, TABLES, FORMAT)
        database.execute("PRAGMA synchronous = NORMAL")
        pages = min(MAX_WAL_BYTES, self.most_bytes // 2) // PAGE_BYTES
        database.execute(f"PRAGMA wal_autocheckpoint = {max(pages, 1)}")
        database.execute(f"PRAGMA journal_size_limit = {2 * MAX_WAL_BYTES}")
        return database

    def _close(self, hour: int | None) -> None:
        if database := self._open.pop(hour, None):
            database.close()
        if hour is not None:
            self.path = None


def _hour(time_ns: int, why: Why) -> int | None:
    return None if why == "collected" else time_ns // HOUR_NS


def _places(state: Path, time_ns: int) -> Iterator[Path]:
    yield state / COLLECTED
    yield (first := file_for(state, time_ns))
    yield from (path for _, path in _parts(first) if path != first)


def _wavelengths(database: sqlite3.Connection, digest: bytes) -> bytes:
    found = database.execute("SELECT nm FROM wavelengths WHERE digest = ?", (digest,))
    return b"".join(nm for (nm,) in found)


def _ask(path: Path, question: Callable[[sqlite3.Connection], T]) -> T | None:
    """None of a file that retention has taken."""
    try:
        if not path.stat().st_size:
            return None  # as a full disk leaves it
        with closing(connect(path, None, FORMAT)) as database:
            return question(database)
    except FileNotFoundError:
        return None
    except (sqlite3.Error, ValueError) as error:
        if path.exists():
            raise BadInputError(f"{path}: cannot read it: {error}") from None
        return None


def find_kept(
    state: Path, run: int, item: int, time_ns: int
) -> tuple[Why, dict[str, Pixels]] | None:
    """By its journal row's run, number and time: why it was kept, and its readings by view."""

    def readings(database: sqlite3.Connection) -> tuple[Why, dict[str, Pixels]] | None:
        query = "SELECT why, readings FROM kept WHERE item = ? AND run = ?"
        if found := database.execute(query, (item, run)).fetchone():
            return found[0], unpack_readings(found[1], partial(_wavelengths, database))[1]
        return None

    return next(filter(None, (_ask(path, readings) for path in _places(state, time_ns))), None)


def kept_between(state: Path, time_ns: int, first: int, last: int) -> set[tuple[int, int]]:
    """The number and run of each kept item from `first` to `last`, if it is of that hour."""

    def keys(database: sqlite3.Connection) -> list[tuple[int, int]]:
        query = "SELECT item, run FROM kept WHERE item BETWEEN ? AND ?"
        return database.execute(query, (first, last)).fetchall()

    return {key for path in _places(state, time_ns) for key in _ask(path, keys) or ()}


def hours_kept(state: Path) -> set[str]:
    """Each as the stem of its `file_for`."""
    names = os.listdir(state / FOLDER) if (state / FOLDER).is_dir() else []  # noqa: PTH208
    return {name[1] for name in map(NAME.fullmatch, names) if name}
