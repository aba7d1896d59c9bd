"""Reads from the journal which lots have started, been named, or had their last item recorded."""

import hashlib
import sqlite3
import time

import msgspec

from sorter.daemon.mqtt import payloads
from sorter.daemon.mqtt.cursor import Cursor
from sorter.daemon.mqtt.feeds import Load
from sorter.daemon.mqtt.payloads import Body, Event
from sorter.records import queries
from sorter.records.entries import BATCHES, Lot
from sorter.records.reports.history import gaps, lost
from sorter.records.reports.spans import spans_of_lots
from sorter.records.summary import Summary
from sorter.records.tallies import summaries

MOST_UNFINISHED = 50
RETAINED = 10


class LotFeed:
    def __init__(self) -> None:
        self.heard: tuple[float, Body] | None = None  # a status, and when it was asked for
        self._seen_ended_s: dict[int, float] = {}
        self._last_entry: dict[int, int] = {}  # by lot: no record of it has a later number
        self._recent: dict[int, Body] = {}

    def read(self, database: sqlite3.Connection, cursor: Cursor) -> Load:
        owed, events, waiting = dict[int, str](), list[Event](), False
        lots = queries.lots(database, f"WHERE id IN ({','.join(map(str, cursor.unfinished))})")
        room = max(MOST_UNFINISHED - len(lots), 0)
        lots += queries.lots(database, "WHERE id > ? ORDER BY id LIMIT ?", (cursor.lot, room))
        for lot in lots:
            said, digest = cursor.unfinished.get(lot.id, ""), _digest(lot)
            if not said:
                events.append(_event(lot, "started", "started", lot.started_ns))
            elif said != digest:
                digested = f"named-{said}-{digest}"
                events.append(_event(lot, "named", digested, time.time_ns()))
            if lot.ended_ns is not None and self._settled(database, lot.id):
                topic, body = _event(lot, "ended", "ended", lot.ended_ns)
                events.append((topic, body | _totalled(database, lot)))
            else:
                owed[lot.id], waiting = digest, waiting or lot.ended_ns is not None
        for noted in self._seen_ended_s, self._last_entry:
            for gone in noted.keys() - {lot.id for lot in lots}:
                del noted[gone]
        last = max([cursor.lot, *(lot.id for lot in lots)])
        kept = {"lots": {"ended": self._latest(database, last, owed)}}
        more = bool(events) and len(lots) >= MOST_UNFINISHED
        return Load(events, {"lot": last, "unfinished": owed}, kept, more=more, waiting=waiting)

    def _settled(self, database: sqlite3.Connection, lot: int) -> bool:
        """A lot's items are on the belt after its end, for as long as the belt may stand."""
        seen_s = self._seen_ended_s.setdefault(lot, time.monotonic())
        if not (heard := self.heard):
            return False
        asked_s, status = heard
        if asked_s > seen_s and lot not in status["lots_in_flight"]:
            self._last_entry.setdefault(lot, status["published"])
        stored = database.execute("SELECT stored FROM runs WHERE run = ?", (status["run"],))
        return lot in self._last_entry and (stored.fetchone() or (0,))[0] >= self._last_entry[lot]

    def _latest(self, database: sqlite3.Connection, last: int, owed: dict[int, str]) -> list[Body]:
        clause = f"""WHERE id <= ? AND id NOT IN ({",".join(map(str, owed))})
            AND ended_ns NOT NULL AND kind NOT IN {BATCHES} ORDER BY id DESC LIMIT ?"""
        self._recent = {
            lot.id: self._recent.get(lot.id) or {"lot": _about(lot)} | _totalled(database, lot)
            for lot in reversed(queries.lots(database, clause, (last, RETAINED)))
        }
        return list(self._recent.values())


def _event(lot: Lot, event: str, key: str, time_ns: int) -> Event:
    head = {"id": f"{lot.started_ns}-{lot.id}-{key}", "time": payloads.iso(time_ns)}
    return "events/lot", head | {"event": event, "lot": _about(lot)}


def _about(lot: Lot) -> Body:
    return payloads.lot(msgspec.structs.asdict(lot))


def _digest(lot: Lot) -> str:
    return hashlib.sha256(repr((lot.name, lot.supplier, lot.variety)).encode()).hexdigest()[:8]


def _totalled(database: sqlite3.Connection, lot: Lot) -> Body:
    def totals(lots: list[int]) -> Body:
        return payloads.totals(summaries(database, lots, under=lambda _: 0).get(0) or Summary())

    clause = "WHERE name = ? AND kind = 'product' AND id <= ? ORDER BY id"
    parts = [each.id for each in queries.lots(database, clause, (lot.name, lot.id))]
    resumed = lot.kind == "product" and len(parts) > 1
    whole = {"parts": parts, "totals": totals(parts)} if resumed else None
    spans = spans_of_lots(database, [lot])
    doubts = {"gaps": len(gaps(database, spans)), "lost_records": lost(database, spans)["records"]}
    return {"totals": totals([lot.id]), "whole": whole} | doubts
