"""The crops and spectra that are kept beside the journal.

Most are in a file for each hour, so that the oldest can go at no cost. Those that a person
collected or labelled are in one more, which nothing deletes.
"""

import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

from sorter.core.errors import BadInputError
from sorter.core.units import SECOND
from sorter.records.readings import unpack_readings
from sorter.records.schema import connect
from sorter.sensing.arrays import Pixels

FORMAT = 1
FOLDER, COLLECTED = "pictures", "collected.sqlite"
TABLES = """
CREATE TABLE kept (item INTEGER, run INTEGER, why TEXT, readings BLOB, UNIQUE (item, run));
"""
Why = Literal["collected", "reject", "doubt", "shadow", "sample"]


class Kept(NamedTuple):
    item: int
    run: int  # a power cut can let the next run use an item's number again
    time_ns: int  # of its record
    why: Why
    readings: bytes


def file_for(state: Path, time_ns: int, why: Why | None = None) -> Path:
    hour = time.strftime("%Y-%m-%dT%HZ", time.gmtime(time_ns // SECOND))
    return state / COLLECTED if why == "collected" else state / FOLDER / f"{hour}.sqlite"


class Keeper:
    def __init__(self, state: Path) -> None:
        self._state = state
        self._open: dict[Path, sqlite3.Connection] = {}

    def keep(self, items: Iterable[Kept]) -> None:
        files: dict[Path, list[tuple[object, ...]]] = {}
        for each in items:
            path = file_for(self._state, each.time_ns, each.why)
            files.setdefault(path, []).append((each.item, each.run, each.why, each.readings))
        for path, rows in files.items():
            with self._database(path) as database:
                database.executemany("INSERT OR IGNORE INTO kept VALUES (?,?,?,?)", rows)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def _database(self, path: Path) -> sqlite3.Connection:
        if path not in self._open:
            if len(self._open) > 1:
                self.close()
            path.parent.mkdir(exist_ok=True)
            self._open[path] = connect(path, TABLES, FORMAT)
            self._open[path].execute("PRAGMA synchronous = NORMAL")
        return self._open[path]


def find_kept(
    state: Path, run: int, item: int, time_ns: int
) -> tuple[Why, dict[str, Pixels]] | None:
    """By its journal row's run, number and time: why it was kept, and its readings by view."""
    for path in filter(Path.exists, (state / COLLECTED, file_for(state, time_ns))):
        try:
            with closing(connect(path, None, FORMAT)) as database:
                query = "SELECT why, readings FROM kept WHERE item = ? AND run = ?"
                if found := database.execute(query, (item, run)).fetchone():
                    return found[0], unpack_readings(found[1])[1]
        except (sqlite3.Error, ValueError) as error:
            raise BadInputError(f"{path}: cannot read it: {error}") from None
    return None
