"""The journal's tables, and how it is opened."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from sorter.core.errors import BadInputError, mistake

FORMAT = 1
FILE_NAME = "journal.sqlite"
WRITER_CACHE_KIB = 400  # a writer appends, and so meets few pages twice
TABLES = """
CREATE TABLE runs (
    run INTEGER PRIMARY KEY, alive_ns INTEGER, stored INTEGER, ended INTEGER DEFAULT 0, record TEXT
);
CREATE TABLE products (id TEXT PRIMARY KEY, name TEXT, recipe TEXT, record TEXT);
CREATE TABLE lots (
    id INTEGER PRIMARY KEY, name TEXT, kind TEXT, supplier TEXT, variety TEXT, label TEXT,
    started_ns INTEGER, ended_ns INTEGER
);
CREATE INDEX lots_by_name ON lots (name);
CREATE TABLE items (
    place INTEGER PRIMARY KEY, item INTEGER, run INTEGER, number INTEGER, time_ns INTEGER,
    seen_time_ns INTEGER, lot INTEGER, lane INTEGER, tag INTEGER, length_mm REAL, recipe TEXT,
    models TEXT, outputs TEXT, grade TEXT, reject INTEGER, rule TEXT, ordered TEXT, result TEXT,
    exit TEXT, reason TEXT, completes INTEGER, rest BLOB
);
CREATE INDEX items_by_item ON items (item);
CREATE TABLE tallies (
    first INTEGER, last INTEGER, lot INTEGER, from_ns INTEGER, to_ns INTEGER, summary BLOB
);
CREATE INDEX tallies_by_last ON tallies (last);
CREATE TABLE hours (
    first INTEGER, last INTEGER, lot INTEGER, from_ns INTEGER, to_ns INTEGER, hour INTEGER,
    summary BLOB
);
CREATE UNIQUE INDEX hours_by_lot ON hours (lot, hour);
CREATE INDEX hours_by_time ON hours (hour);
CREATE TABLE events (
    run INTEGER, number INTEGER, time_ns INTEGER, kind TEXT, record TEXT, PRIMARY KEY (run, number)
);
CREATE INDEX events_by_time ON events (kind, time_ns);
CREATE TABLE changes (
    id INTEGER PRIMARY KEY, time_ns INTEGER, who TEXT, kind TEXT, subject TEXT, detail TEXT
);
CREATE INDEX changes_by_subject ON changes (kind, subject);
CREATE INDEX changes_by_time ON changes (time_ns);
CREATE TABLE shadow (
    product TEXT, item INTEGER, run INTEGER, exit TEXT, live_exit TEXT, record TEXT,
    PRIMARY KEY (product, item, run)
) WITHOUT ROWID;
CREATE INDEX shadow_by_exits ON shadow (product, live_exit, exit);
"""


def connect(path: Path, tables: str | None, known_format: int) -> sqlite3.Connection:
    """With `tables`, for writing: a new file is given them. Without, it is never changed."""
    uri, options = path.absolute().as_uri(), "mode=rwc" if tables else "mode=ro"
    if path.is_file():
        # Only an immutable one makes no files beside it, which a read-only folder cannot take.
        at_rest = not Path(f"{path.resolve()}-wal").exists()
        harmless = "immutable=1" if at_rest else "mode=ro"
        with closing(sqlite3.connect(f"{uri}?{harmless}", uri=True)) as peek:
            newer = peek.execute("PRAGMA user_version").fetchone()[0] > known_format
        if newer or not (tables or os.access(path.resolve().parent, os.W_OK)):
            options = harmless
    database = sqlite3.connect(f"{uri}?{options}", uri=True)
    try:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        empty = not database.execute("SELECT 1 FROM sqlite_schema").fetchone()
        if tables and empty and not version:
            database.executescript(f"BEGIN; {tables} PRAGMA user_version = {known_format}; COMMIT;")
        elif version != known_format:
            allowed = f"this version of sorter reads format {known_format}"
            raise BadInputError(mistake(path, "user_version", version, allowed))
        if tables:
            database.execute("PRAGMA journal_mode = WAL")
            database.execute(f"PRAGMA cache_size = -{WRITER_CACHE_KIB}")
    except BaseException:
        database.close()
        raise
    return database


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One unchanging view of a journal, which holds up no writer."""
    if not path.is_file():
        raise BadInputError(f"{path}: there is no journal; has this line run yet?")
    try:
        with closing(connect(path, None, FORMAT)) as database:
            database.execute("BEGIN")
            yield database
    except (sqlite3.Error, msgspec.MsgspecError) as error:
        raise BadInputError(f"{path}: cannot read the journal: {error}") from None
