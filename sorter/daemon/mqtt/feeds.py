"""Reads from the journal what the broker has not yet taken: alarms, modes and items."""

import sqlite3
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import msgspec

from sorter.core.record import AlarmRecord, ModeRecord
from sorter.daemon.mqtt import payloads
from sorter.daemon.mqtt.cursor import Cursor
from sorter.daemon.mqtt.payloads import Body, Event
from sorter.records.queries import product_of
from sorter.records.rows import Row, select

MOST = 200  # at a time

_happening = msgspec.json.Decoder(AlarmRecord | ModeRecord).decode


class Load(NamedTuple):
    events: Sequence[Event] = ()
    moves: Mapping[str, Any] = {}  # the cursor's fields, once the broker has the events
    kept: Mapping[str, Body] = {}  # retained topics
    skipped: int = 0
    more: bool = False  # there is more to read at once
    waiting: bool = False  # there will be more, without anything new happening


def happenings(database: sqlite3.Connection, cursor: Cursor) -> Load:
    query = """SELECT run, number, time_ns, kind, record FROM events
        WHERE (run, number) > (?, ?) ORDER BY run, number LIMIT ?"""
    rows = database.execute(query, (*cursor.event, MOST)).fetchall()
    events = [
        payloads.happening(run, number, time_ns, _happening(text))
        for run, number, time_ns, kind, text in rows
        if kind in (AlarmRecord.__name__, ModeRecord.__name__)
    ]
    return Load(events, {"event": rows[-1][:2]} if rows else {}, more=len(rows) == MOST)


def items(backlog: int, database: sqlite3.Connection, cursor: Cursor) -> Load:
    """The newest `backlog` at most: a plant that is back wants the present."""
    assert cursor.place is not None
    (newest,) = database.execute("SELECT coalesce(max(place), 0) FROM items").fetchone()
    # Some slack, or a backlog at its limit would shed a few more with every load.
    over = newest - cursor.place > backlog
    return _after(database, cursor, newest - backlog * 9 // 10 if over else 0, "events/item")


def measurements(database: sqlite3.Connection, cursor: Cursor) -> Load:
    """A bench's items are its whole output, and few, so all are sent."""
    latest = _bodies(database, list(select(database, "ORDER BY place DESC LIMIT 1")))
    load = _after(database, cursor, 0, "events/measurement")
    return load._replace(kept={"measurement": latest[0]} if latest else {})


def _after(database: sqlite3.Connection, cursor: Cursor, place: int, topic: str) -> Load:
    assert cursor.place is not None
    clause, after = "WHERE place > ? ORDER BY place LIMIT ?", max(place, cursor.place)
    if not (rows := list(select(database, clause, (after, MOST)))):
        return Load()
    return Load(
        [(topic, body) for body in _bodies(database, rows)],
        {"place": rows[-1].place},
        skipped=rows[-1].place - cursor.place - len(rows),  # with any that were pruned
        more=len(rows) == MOST,
    )


def _bodies(database: sqlite3.Connection, rows: list[Row]) -> list[Body]:
    product = cache(partial(product_of, database))
    return [
        payloads.item(row, product(row.record.recipe, (*row.record.models.values(),)))
        for row in rows
    ]
