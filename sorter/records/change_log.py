"""What people have done, newest first, a page at a time."""

import sqlite3
from typing import Any

import msgspec

from sorter.core.units import MINUTE_NS
from sorter.records.entries import Change
from sorter.records.reports.history import worded
from sorter.records.summary import END_OF_TIME

PAGE, WINDOW = 50, 10_000  # rows, and the changes that they may stand for
MOST_TEXT = 2000
IN_BULK = "label", "lab"  # a run of these by one person is one row
BULK_GAP_NS = 10 * MINUTE_NS


def change_log(database: sqlite3.Connection, before: int | None = None) -> dict[str, Any]:
    """`before` is the last page's `next`."""
    query = "SELECT id, time_ns, who, kind FROM changes WHERE id < ? ORDER BY id DESC LIMIT ?"
    rows: list[dict[str, Any]] = []
    last, last_ns = END_OF_TIME if before is None else before, 0
    for number, time_ns, who, kind in database.execute(query, (last, WINDOW)):
        same = rows and (rows[-1]["who"], rows[-1]["kind"]) == (who, kind)
        if same and kind in IN_BULK and last_ns - time_ns < BULK_GAP_NS:
            rows[-1]["count"] += 1
        elif len(rows) == PAGE:
            break
        else:
            rows.append({"id": number, "time_ns": time_ns, "who": who, "kind": kind, "count": 1})
        last, last_ns = number, time_ns
    more = database.execute(query, (last, 1)).fetchone()
    return {"changes": [row | _told(database, row) for row in rows], "next": last if more else None}


def _told(database: sqlite3.Connection, row: dict[str, Any]) -> dict[str, Any]:
    """`facts` are the plain values of its detail, and `what` is all of it in a report's words."""
    query = "SELECT subject, detail FROM changes WHERE id = ?"
    subject, text = database.execute(query, (row["id"],)).fetchone()
    detail = msgspec.json.decode(text)
    facts = {key: _plain(each) for key, each in detail.items() if each is not None}
    what = worded(Change(row["who"], row["kind"], subject, detail))[:MOST_TEXT]
    return {"subject": subject, "facts": facts, "what": what}


def _plain(value: Any) -> object:
    """A thing by its name, and a collection by its size."""
    if isinstance(value, dict):
        return value.get("name", len(value))
    if isinstance(value, list):
        return len(value)
    return value[:MOST_TEXT] if isinstance(value, str) else value
