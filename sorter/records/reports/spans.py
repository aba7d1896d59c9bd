"""The spans of time that a selection covers."""

import sqlite3
from collections.abc import Iterable

from sorter.core.units import SECOND
from sorter.records.entries import Lot
from sorter.records.reports.timeline import Span
from sorter.records.summary import END_OF_TIME
from sorter.records.tallies import recorded_between

ALIVE_WITHIN_NS = 30 * SECOND  # a running daemon leaves a sign more often than this


def spans_of_lots(database: sqlite3.Connection, lots: Iterable[Lot]) -> list[Span]:
    """From each one's start until its last item has left the belt."""
    spans: list[Span] = []
    for lot in sorted(lots, key=lambda lot: lot.started_ns):
        start, end = lot.started_ns, lot.ended_ns or END_OF_TIME
        if items := recorded_between(database, lot.id):
            start, end = min(start, items[0]), max(end, items[1] + 1)
        while spans and start <= spans[-1][1]:
            earlier = spans.pop()
            start, end = min(start, earlier[0]), max(end, earlier[1])
        spans.append((start, end))
    return spans


def without(spans: list[Span], lots: Iterable[Lot]) -> list[Span]:
    for lot in lots:
        cut_from, cut_to = lot.started_ns, max(lot.ended_ns or END_OF_TIME, lot.started_ns)
        pieces = (((start, min(end, cut_from)), (max(start, cut_to), end)) for start, end in spans)
        spans = [(start, end) for both in pieces for start, end in both if start < end]
    return spans


def on_record(database: sqlite3.Connection, spans: list[Span], now_ns: int) -> list[Span]:
    """Without the time before the first run, or to come. An open end stops at the last record."""
    first_ns, last_ns = database.execute("SELECT min(run), max(alive_ns) FROM runs").fetchone()
    if first_ns is None:
        return []
    (ended,) = database.execute("SELECT ended FROM runs ORDER BY run DESC LIMIT 1").fetchone()
    running = not ended and now_ns - last_ns < ALIVE_WITHIN_NS
    known_ns = last_ns if running else max(now_ns, last_ns)
    clipped = (
        (max(start, first_ns), last_ns if end == END_OF_TIME else min(end, known_ns))
        for start, end in spans
    )
    return [(start, end) for start, end in clipped if start < end]
