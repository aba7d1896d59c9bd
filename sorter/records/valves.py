"""How often each valve has worked and missed, over the whole journal and since it was replaced."""

import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec

from sorter.core.reasons import Reason
from sorter.core.record import Result
from sorter.core.units import HOUR_NS
from sorter.records.entries import Change
from sorter.records.queries import changes
from sorter.records.summary import Ending
from sorter.records.tallies import tallied_to

REPLACED = "valve-replaced"
MISSES = Reason.UNCONFIRMED, Reason.CUT_SHORT, Reason.PLC_LATE
COUNTS = "cycles", *(miss.value for miss in MISSES)
_IN_DOUBT = Reason.UNCONFIRMED, Reason.CUT_SHORT, Reason.TOO_SLOW, Reason.NOT_CLEARED

Valve = tuple[int, str]  # its lane, from 1, and its exit

# Of a packed summary, only the first counter is wanted, and the rest is most of its cost.
_counters = msgspec.msgpack.Decoder(tuple[list[msgspec.Raw], msgspec.Raw]).decode
_endings = msgspec.msgpack.Decoder(dict[Any, int]).decode


def wear_of(ending: Ending) -> tuple[str | None, tuple[str, ...]]:
    """An exit, and those of the `COUNTS` that the item adds to. Not every exit has a valve."""
    if ending.result in (Result.FIRED, Result.LEFT, Result.SENT):
        return ending.went, ("cycles",)
    cycle = ("cycles",) if ending.reason in _IN_DOUBT else ()
    return ending.ordered, (*cycle, str(ending.reason)) if ending.reason in MISSES else cycle


class Odometer:
    """Reads each of the journal's sums once, in steps that are as short as its caller asks."""

    def __init__(self) -> None:
        self._begin(-1)

    def catch_up(self, database: sqlite3.Connection, within_s: float) -> bool:
        """Whether it has. Each call may be given a later view of the journal."""
        until_s, last = time.thread_time() + within_s, tallied_to(database)
        query = "SELECT (SELECT count(*) FROM tallies WHERE last > ?) > 1000 + count(*) FROM hours"
        if not 0 <= self._last <= last or database.execute(query, (self._last,)).fetchone()[0]:
            self._begin(last)  # another journal, or so far behind that its hours are fewer
        return self._add_hours(database, until_s) and self._add_tallies(database, until_s)

    def totals(self, database: sqlite3.Connection) -> dict[Valve, Counter[str]]:
        """In the view that it has just caught up with."""
        query = f"""
            SELECT lane, ordered, result, iif(result = '{Result.SENT}', ordered, exit), reason,
            count(*) FROM items WHERE place > ? AND completes IS NULL GROUP BY 1, 2, 3, 4, 5"""
        endings = self._endings.copy()
        for lane, *end, items in database.execute(query, (self._last,)):
            endings[lane, None, False, *end] += items
        totals: dict[Valve, Counter[str]] = defaultdict(Counter)
        for fields, items in endings.items():
            exit_, counts = wear_of(ending := Ending(*fields))
            totals[ending.lane, exit_ or ""].update(dict.fromkeys(counts, items))
        return totals

    def _begin(self, last: int) -> None:
        self._endings = Counter[Any]()
        self._last = last  # the place up to which it counts
        self._hour: tuple[int, int] | None = -1, 0  # lot and hour, until all have been read

    def _add_hours(self, database: sqlite3.Connection, until_s: float) -> bool:
        hours = "SELECT lot, hour, first, last, summary FROM hours WHERE (lot, hour) > (?, ?)"
        part = "SELECT summary FROM tallies WHERE last BETWEEN ? AND ? AND lot = ?"
        rows = database.execute(f"{hours} ORDER BY lot, hour", self._hour) if self._hour else ()
        for lot, hour, first, last, packed in rows:
            if last <= self._last:
                self._add([(packed,)])
            else:  # it has grown since the first step
                values = first, self._last, lot, hour
                self._add(database.execute(f"{part} AND from_ns / {HOUR_NS} = ?", values))
            self._hour = lot, hour
            if time.thread_time() > until_s:
                return False
        self._hour = None
        return True

    def _add_tallies(self, database: sqlite3.Connection, until_s: float) -> bool:
        query = "SELECT DISTINCT last FROM tallies WHERE last > ? ORDER BY last"
        for (last,) in database.execute(query, (self._last,)):
            self._add(database.execute("SELECT summary FROM tallies WHERE last = ?", (last,)))
            self._last = last
            if time.thread_time() > until_s:
                return False
        return True

    def _add(self, rows: Iterable[tuple[bytes]]) -> None:
        for (packed,) in rows:
            self._endings.update(_endings(_counters(packed)[0][0]))


def replacement(who: str, valve: Valve, totals: Counter[str]) -> Change:
    """It holds the totals until then, so the new valve's count depends on no clock."""
    lane, exit_ = valve
    before = {count: totals[count] for count in COUNTS}
    return Change(who, REPLACED, f"{exit_}, lane {lane}", {"lane": lane, "exit": exit_} | before)


def lives(
    database: sqlite3.Connection, totals: dict[Valve, Counter[str]], valves: Iterable[Valve]
) -> list[dict[str, Any]]:
    """The counts of the valve that is now in each place."""
    last = "WHERE id IN (SELECT max(id) FROM changes WHERE kind = ? GROUP BY subject)"
    replaced: dict[Valve, tuple[int | None, dict[str, Any]]] = {
        (change.detail["lane"], change.detail["exit"]): (time_ns, change.detail)
        for time_ns, change in changes(database, last, (REPLACED,))
    }
    found = []
    for valve in valves:
        time_ns, before = replaced.get(valve, (None, {}))
        own = {count: totals[valve][count] - before.get(count, 0) for count in COUNTS}
        found.append({"lane": valve[0], "exit": valve[1], "replaced_ns": time_ns} | own)
    return found
