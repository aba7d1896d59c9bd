"""How much of the journal the broker has taken. The journal is the queue; this is its head."""

import sqlite3
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sorter.daemon.whole_file import read_whole

FORMAT = 1
FILE_NAME = "mqtt.json"


class Cursor(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    journal: int  # its first run, which tells it from another journal
    run: int  # the one that wrote this
    event: tuple[int, int]  # the run and number of the last alarm or mode
    lot: int  # the last that was announced
    unfinished: dict[int, str]  # lots whose totals are owed, with a digest of what was last said
    place: int | None  # of the last item; None while items are not wanted


def resumed(database: sqlite3.Connection, path: Path, run: int, items: bool) -> Cursor:
    """Without a file, from the start of this run: a plant is not sent the years before it."""
    fresh, old = _at_start_of(database, run), read(path)
    assert fresh.place is not None
    if old is None or old.journal != fresh.journal:
        old = fresh
    elif old.run != run:  # the journal may have been restored from a backup since
        owed = {lot: said for lot, said in old.unfinished.items() if lot <= fresh.lot}
        open_ = {lot: said for lot, said in fresh.unfinished.items() if lot <= old.lot}
        place = None if old.place is None else min(old.place, fresh.place)
        old = replace(
            old,
            run=run,
            event=min(old.event, fresh.event),
            lot=min(old.lot, fresh.lot),
            unfinished=open_ | owed,
            place=place,
        )
    return replace(old, place=(fresh.place if old.place is None else old.place) if items else None)


def _at_start_of(database: sqlite3.Connection, run: int) -> Cursor:
    def one(query: str) -> int:
        return int((database.execute(query, (run,)).fetchone() or (0,))[0])

    lot = one("SELECT id FROM lots WHERE started_ns < ? ORDER BY id DESC LIMIT 1")
    query = "SELECT id FROM lots WHERE id <= ? AND (ended_ns IS NULL OR ended_ns >= ?)"
    return Cursor(
        journal=one("SELECT coalesce(min(run), ?) FROM runs"),
        run=run,
        event=(run, 0),
        lot=lot,
        unfinished={each: "" for (each,) in database.execute(query, (lot, run))},
        place=one("SELECT place FROM items WHERE run < ? ORDER BY place DESC LIMIT 1"),
    )


def read(path: Path) -> Cursor | None:
    return read_whole(path, Cursor, FORMAT, "remove it to publish from this run on")
