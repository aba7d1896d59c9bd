"""A batch of counted pieces: what was said of it, and whether its items can be those pieces."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from sorter.core.reasons import Reason
from sorter.core.record import GapRecord
from sorter.records import queries
from sorter.records.entries import Change, Lot, LotKind
from sorter.records.reports.local_time import worded
from sorter.records.rows import Row
from sorter.records.tallies import rows_of

OPTIONS = "batch"
NOT_ONE_PIECE = {Reason.TOO_LONG, Reason.TOO_SHORT, Reason.TWO_OBJECTS, Reason.EARLIER_RUN}


def with_options(who: str, batch: int, **options: Any) -> Change:
    """Those that are None stay as they were."""
    return Change(who, OPTIONS, str(batch), {k: v for k, v in options.items() if v is not None})


def options_of(database: sqlite3.Connection, batch: Lot) -> dict[str, Any]:
    said = queries.changes(database, "WHERE kind = ? AND subject = ?", (OPTIONS, str(batch.id)))
    return {key: value for _, change in said for key, value in change.detail.items()}


def last_batch(database: sqlite3.Connection, kind: LotKind) -> Lot | None:
    found = queries.lots(database, "WHERE kind = ? ORDER BY id DESC LIMIT 1", (kind,))
    return found[0] if found else None


def interrupted(database: sqlite3.Connection, batch: Lot) -> Lot | None:
    clause = "WHERE id < ? AND kind IN ('product', 'rerun') ORDER BY id DESC LIMIT 1"
    for lot in queries.lots(database, clause, (batch.id,)):
        if lot.ended_ns is None or lot.ended_ns > batch.started_ns:
            return lot
    return None


def items_of(database: sqlite3.Connection, batches: Sequence[int]) -> dict[int, list[Row]]:
    """By batch, in the order that they passed the eye, which is not the order that they left."""
    found: dict[int, list[Row]] = {batch: [] for batch in batches}
    rows = (row for row in rows_of(database, batches) if not row.completes)
    for row in sorted(rows, key=lambda row: (row.run, row.record.item)):
        found[row.record.lot].append(row)
    return found


def all_recorded(database: sqlite3.Connection, rows: Sequence[Row]) -> bool:
    """Whether an ended batch lacks no item, on a belt that is never empty.

    Items are numbered at the eye, so none is missing if the numbers run on into the next lot.
    """
    if not rows:
        return False
    query = """
        SELECT (SELECT coalesce(max(item), 0) FROM items WHERE item < ?),
               (SELECT min(item) FROM items WHERE item > ?)
    """
    before, after = database.execute(query, (rows[0].record.item, rows[-1].record.item)).fetchone()
    return after is not None and not _missing(database, before + 1, after)


def breaks_in(database: sqlite3.Connection, rows: Sequence[Row]) -> Iterator[str]:
    """Why a piece could have passed among these items and left no record."""
    if not rows:
        return
    first, last = rows[0], rows[-1]
    if missing := _missing(database, first.record.item, last.record.item):
        yield f"{missing} of its items have no record"
    if first.run != last.run:
        yield "the controller restarted during it"
    query = (
        "SELECT time_ns, record FROM events WHERE kind = 'GapRecord' AND time_ns > ? AND run = ?"
    )
    for time_ns, text in database.execute(query, (first.seen_time_ns, last.run)):
        gap = msgspec.json.decode(text, type=GapRecord)
        if gap.from_ns < last.record.seen_ns:
            yield f"items could pass unrecorded before {worded(time_ns)} ({gap.reason})"


def wrong_count(rows: Sequence[Row], pieces: int | None) -> Iterator[str]:
    if pieces is None:
        yield f"{len(rows)} items were seen, and nobody has said how many pieces were sent"
    elif len(rows) != pieces:
        yield f"{len(rows)} items were seen, not {pieces}"


def _missing(database: sqlite3.Connection, first: int, last: int) -> int:
    query = "SELECT count(DISTINCT item) FROM items WHERE item BETWEEN ? AND ?"
    return int(last - first + 1 - database.execute(query, (first, last)).fetchone()[0])
