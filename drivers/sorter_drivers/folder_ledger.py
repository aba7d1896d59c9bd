"""Which files of a watched folder have been measured, kept across restarts."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from sorter.devices.device import DeviceError
from sorter_drivers.folder_watch import Stamp

VERSION = 1
# Files that have left are remembered too: a share that is not mounted looks like an empty folder.
MAX_GONE = 200_000
_TABLES = """
CREATE TABLE IF NOT EXISTS watched (folder BLOB);
CREATE TABLE IF NOT EXISTS files (
    name BLOB PRIMARY KEY, size INTEGER, written_ns INTEGER, touched_ns INTEGER, inode INTEGER
);
CREATE TABLE IF NOT EXISTS readings (
    name BLOB, digest BLOB, PRIMARY KEY (name, digest)
) WITHOUT ROWID;
"""


def require_known_version(path: Path) -> None:
    """A missing file is none yet, and a damaged one is told of when it is opened."""
    address = f"{path.absolute().as_uri()}?mode=rw"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as db:
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) not in (0, VERSION):
            cause = f"{path} has version {version}, and this sorter reads {VERSION}"
            raise DeviceError(cause, "run the sorter that wrote it, or delete it")


class Ledger:
    """`files` are those dealt with, as they were then. A digest stands for each of the readings."""

    def __init__(self, path: Path | None, folder: Path) -> None:
        self._path, self._folder = path, os.fsencode(folder)
        with self._worded():
            if path:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                require_known_version(path)
            self._db = db = sqlite3.connect(path or ":memory:", check_same_thread=False)
            # Now, or a file would be measured again at each start, and never be noted as done.
            if db.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("it is damaged")
            db.executescript(f"PRAGMA journal_mode=WAL; {_TABLES} PRAGMA user_version={VERSION};")
            self.is_new = db.execute("SELECT * FROM watched").fetchall() != [(self._folder,)]
            rows = db.execute("SELECT * FROM files ORDER BY rowid").fetchall()
            rows = msgspec.convert(rows, list[tuple[bytes, int, int, int, int]])
            self.files = {os.fsdecode(name): Stamp(*stamp) for name, *stamp in rows}

    def begin(self, files: dict[str, Stamp], digests: dict[str, list[bytes]]) -> None:
        """Count these as dealt with, all or none."""
        self.files = {}
        with self._worded(), self._db:
            for table in ("watched", "files", "readings"):
                self._db.execute(f"DELETE FROM {table}")
            self._db.execute("INSERT INTO watched VALUES (?)", (self._folder,))
            for name, stamp in files.items():
                self._put(name, stamp, digests.get(name))

    def is_done(self, name: str, stamp: Stamp) -> bool:
        if (known := self.files.get(name)) is None or known == stamp:
            return known is not None
        # After a chmod or a remount, digests tell; without them, size and time must do.
        return known[:2] == stamp[:2] and not self.digests(name)

    def digests(self, name: str) -> set[bytes]:
        query = "SELECT digest FROM readings WHERE name = ?"
        with self._worded():
            return {digest for (digest,) in self._db.execute(query, (os.fsencode(name),))}

    def measured(self, name: str, digest: bytes) -> None:
        """One reading of a file that has more."""
        with self._worded(), self._db:
            self._put(name, Stamp(-1, 0, 0, 0), None)
            self._add(name, [digest])

    def finish(self, name: str, stamp: Stamp, digests: Iterable[bytes] | None) -> None:
        """None keeps the digests that it had."""
        with self._worded(), self._db:
            self._put(name, stamp, digests)

    def rename(self, new_names: dict[str, str]) -> None:
        """All at once, since one file may take the name that another has left."""
        moved = {new: (self.files[old], self.digests(old)) for old, new in new_names.items()}
        with self._worded(), self._db:
            for old in new_names:
                self._drop(old)
            for new, (stamp, digests) in moved.items():
                self._put(new, stamp, digests)

    def trim(self, gone: list[str]) -> None:
        """`gone` is in the order of `files`, which has the oldest first."""
        with self._worded(), self._db:
            for name in gone[: max(len(gone) - MAX_GONE, 0)]:
                self._drop(name)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _worded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, sqlite3.Error) as error:
            remedy = "check the disk, or delete it: files already in the folder are then left out"
            raise DeviceError(f"the ledger {self._path} cannot be used: {error}", remedy) from None

    def _put(self, name: str, stamp: Stamp, digests: Iterable[bytes] | None) -> None:
        key = os.fsencode(name)
        self.files.pop(name, None)
        self.files[name] = stamp
        self._db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)", (key, *stamp))
        if digests is not None:
            self._db.execute("DELETE FROM readings WHERE name = ?", (key,))
            self._add(name, digests)

    def _add(self, name: str, digests: Iterable[bytes]) -> None:
        rows = [(os.fsencode(name), digest) for digest in digests]
        self._db.executemany("INSERT OR IGNORE INTO readings VALUES (?, ?)", rows)

    def _drop(self, name: str) -> None:
        del self.files[name]
        for table in ("files", "readings"):
            self._db.execute(f"DELETE FROM {table} WHERE name = ?", (os.fsencode(name),))
