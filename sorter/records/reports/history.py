"""Who changed what in some spans of time, and where the records themselves are wanting."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec

from sorter.core.reasons import Reason
from sorter.core.record import GapRecord
from sorter.core.units import SECOND
from sorter.records import queries
from sorter.records.entries import Change, Lost
from sorter.records.reports.local_time import iso
from sorter.records.reports.timeline import Span

MOST_LISTED = 1000
_IN_BULK = {"label": "relabelled {:,} item(s)", "lab": "entered {:,} laboratory result(s)"}
_OF_LOTS = {"lot-start": "started", "lot-name": "named", "lot-end": "ended"}
_GAPS = {
    Reason.KILLED: "The controller was killed, crashed or lost its power.",
    Reason.SHUT_DOWN: "The controller was not running, and the PLC kept no reports.",
    Reason.LINK_LOST: "The PC was not hearing from the PLC.",
    Reason.PLC_RESTARTED: "The PLC restarted.",
    Reason.REPORT_LOST: "The PLC had more to report than it could hold.",
}


def gaps(database: sqlite3.Connection, spans: list[Span]) -> list[dict[str, Any]]:
    """A gap is recorded at its end, which may be long after the span."""
    found = []
    query = """
        SELECT time_ns, record FROM events WHERE kind = 'GapRecord' AND time_ns >= ? AND time_ns
        - json_extract(record, '$.now') + json_extract(record, '$.from_ns') < ? ORDER BY time_ns"""
    for to_ns, text in database.execute(query, (spans[0][0], spans[-1][1])) if spans else ():
        gap = msgspec.json.decode(text, type=GapRecord)
        from_ns = to_ns - (gap.now - gap.from_ns)
        if any(from_ns < end and start <= to_ns for start, end in spans):
            found.append(
                {
                    "from": iso(from_ns),
                    "to": iso(to_ns),
                    "seconds": round((to_ns - from_ns) / SECOND, 3),
                    "reason": gap.reason.value,
                    "meaning": _GAPS.get(gap.reason, gap.reason.meaning),
                }
            )
    return found


def lost(database: sqlite3.Connection, spans: list[Span]) -> dict[str, int]:
    """The journal's records, and the trace's events and readings, as counted in these spans."""
    counts = Counter(records=0, events=0, readings=0)
    query = "SELECT record FROM events WHERE kind = 'Lost' AND time_ns >= ? AND time_ns < ?"
    for span in spans:
        for (text,) in database.execute(query, span):
            each = msgspec.json.decode(text, type=Lost)
            counts[each.what] += each.count
    return dict(counts)


def changes(
    database: sqlite3.Connection, spans: list[Span], lots: Iterable[int]
) -> tuple[list[dict[str, Any]], int]:
    """The latest `MOST_LISTED`, oldest first, and how many there were before those."""
    found: dict[tuple[int, str, str], tuple[str, str]] = {}
    during, bulk = "time_ns >= ? AND time_ns < ?", f"IN ({','.join('?' * len(_IN_BULK))})"
    asked: list[tuple[str, tuple[Any, ...]]] = [
        (f"WHERE {during} AND +kind NOT {bulk}", (*span, *_IN_BULK)) for span in spans
    ]
    asked += [("WHERE kind IN (?,?,?) AND subject = ?", (*_OF_LOTS, str(lot))) for lot in lots]
    for clause, values in asked:
        for time_ns, change in queries.changes(database, clause, values):
            found[time_ns, change.kind, change.subject] = change.who, worded(change)
    query = f"SELECT max(time_ns), kind, who, count(*) FROM changes WHERE {during} AND +kind {bulk}"
    for span in spans:
        for time_ns, kind, who, n in database.execute(f"{query} GROUP BY 2, 3", (*span, *_IN_BULK)):
            found[time_ns, kind, who] = who, _IN_BULK[kind].format(n)
    listed = [
        {"time": iso(key[0]), "who": found[key][0], "kind": key[1], "what": found[key][1]}
        for key in sorted(found)[-MOST_LISTED:]
    ]
    return listed, len(found) - len(listed)


def worded(change: Change) -> str:
    kind, subject, detail = change.kind, change.subject, change.detail
    if kind in _OF_LOTS:
        told = _pairs({key: value for key, value in detail.items() if key not in ("name", "kind")})
        batch = detail.get("batch") or detail.get("kind", "product") not in ("product", "rerun")
        word = "batch" if batch else "rerun" if detail.get("kind") == "rerun" else "lot"
        return f"{_OF_LOTS[kind]} {word} {detail.get('name', subject)}{f' ({told})' * bool(told)}"
    if kind == "run":
        return f"started the controller with recipe {detail.get('recipe')}"
    if kind == "wish":
        return f"asked the line to {subject}"
    if kind == "optics":
        return f"accepted the light and the lens of {subject} as good"
    if kind == "acknowledge":
        return f"acknowledged the alarm {subject} {detail.get('subject', '')}".rstrip()
    if kind == "refused":
        return f"asked for {subject}, which was refused: {detail.get('why')}"
    if isinstance(detail.get("to"), dict):
        before = f" from {_product(detail['from'])}" if "from" in detail else ""
        what = f": {detail['summary']}" if detail.get("summary") else ""
        return f"{kind}:{before} to {_product(detail['to'])}{what}"
    if "summary" in detail:
        return f"{kind}: {detail['summary']}"
    return ": ".join(filter(None, (f"{kind} {subject}".strip(), _pairs(detail))))


def _product(described: dict[str, Any]) -> str:
    models = ", ".join(described.get("models", {}).values())
    return f"{described.get('name')} {described.get('digest')}{f' ({models})' * bool(models)}"


def _pairs(detail: dict[str, Any]) -> str:
    def plain(value: object) -> str:
        if isinstance(value, dict):
            return _pairs(value)
        return " ".join(map(plain, value)) if isinstance(value, list) else str(value)

    return ", ".join(
        key if value is True else f"{key} {plain(value)}" for key, value in detail.items() if value
    )
