"""The audits and shift tests that belong in a report."""

import sqlite3
from collections.abc import Collection
from typing import Any

from sorter.records import queries

AUDIT, SHIFT_TEST = "audit", "shift-test"


def checks_of(
    database: sqlite3.Connection, lot_ids: Collection[int] | None, from_ns: int, to_ns: int
) -> dict[str, list[dict[str, Any]]]:
    """Those that concern any of these lots (None: whichever) and overlap the time, oldest first.

    Each has `time_ns`, `who`, `name` and `summary`, and the `lots`, `from_ns` and `to_ns` that it
    is about. A check that was entered again appears once, as corrected.
    """

    def of_kind(kind: str) -> list[dict[str, Any]]:
        latest: dict[str, dict[str, Any]] = {
            change.subject: {"time_ns": time_ns, "who": change.who} | change.detail
            for time_ns, change in queries.changes(database, "WHERE kind = ?", (kind,))
        }
        return [
            check
            for check in sorted(latest.values(), key=lambda check: check["time_ns"])
            if check["from_ns"] < to_ns and from_ns <= check["to_ns"]
            if lot_ids is None or any(lot in lot_ids for lot in check["lots"])
        ]

    return {"audits": of_kind(AUDIT), "shift_tests": of_kind(SHIFT_TEST)}
