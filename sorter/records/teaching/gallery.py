"""Finds the items whose readings are kept, newest first, in a bounded time for each request."""

import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from sorter.core.reasons import Reason, amiss
from sorter.core.units import HOUR_NS
from sorter.records import kept, queries
from sorter.records.entries import BATCHES
from sorter.records.rows import Row, select
from sorter.records.summary import Summary, went
from sorter.records.tallies import MOST_ITEMS, tallied_to
from sorter.records.teaching.labels import ITEM, Labels

WITHIN_S = 0.08
_STEP = 256  # places, for which it is known whether anyone has labelled one

_CALLED = """EXISTS (SELECT 1 FROM json_each(outputs)
    WHERE json_extract(value, '$.label') = :called AND json_extract(value, '$.unknown') IS NULL)"""
_DOUBTFUL = f"""(reason IN {tuple(each.value for each in Reason if amiss(each))} OR EXISTS (
    SELECT 1 FROM json_each(outputs) WHERE json_extract(value, '$.unknown')
    OR json_extract(value, '$.confidence') < :doubt_below
    AND json_extract(value, '$.shares') IS NULL))"""
_DISPUTED = """EXISTS (SELECT 1 FROM shadow AS s WHERE product = :shadow AND s.item = items.item
    AND s.run = items.run AND s.exit NOT IN ('', live_exit))"""
_TOUCHED = f"EXISTS (SELECT 1 FROM changes WHERE kind = '{ITEM}' AND subject = CAST(item AS TEXT))"


class Wanted(NamedTuple):
    lots: Sequence[int] | None = None
    exit: str | None = None
    called: str | None = None  # the class that a model gave
    doubt_below: float | None = None
    labelled: bool = False  # one by one, or left out
    shadow: str | None = None  # a product that would have sent it elsewhere


class Page(NamedTuple):
    rows: list[Row]
    before: int | None  # where to go on; None once there are no more


class _Tally(NamedTuple):
    last: int
    first: int
    lot: int
    from_ns: int
    to_ns: int
    rowid: int


class Gallery:
    """The journal's tallies say which blocks of rows need not be read at all."""

    def __init__(self, state: Path, database: sqlite3.Connection, wanted: Wanted) -> None:
        self._state, self._database, self._wanted = state, database, wanted
        self._hours = kept.hours_kept(state)
        self._batches = {lot.id for lot in queries.lots(database, f"WHERE kind IN {BATCHES}")}
        self._touched: set[int] | None = None
        lots = ",".join(str(int(each)) for each in wanted.lots or ())
        self._among = "1" if wanted.lots is None else f"lot IN ({lots})"
        conditions = {
            ":exit IN (exit, ordered)": wanted.exit is not None,
            f"instr(outputs, :quoted) AND {_CALLED}": wanted.called is not None,
            _DOUBTFUL: wanted.doubt_below is not None,
            _TOUCHED: wanted.labelled,
            _DISPUTED: wanted.shadow is not None,
        }
        self._condition = " AND ".join([self._among, *(c for c, on in conditions.items() if on)])

    def page(self, before: int, count: int, within_s: float = WITHIN_S) -> Page:
        """It may hold fewer than `count` and yet not be the last."""
        rows, until_s = list[Row](), time.monotonic() + within_s
        for first, last, tallies in self._blocks(before):
            if not tallies or any(map(self._may_hold, tallies)):
                for row in self._rows(first, min(last, before - 1)):
                    if len(rows) == count:
                        return Page(rows, row.place + 1)
                    rows.append(row)
            if time.monotonic() > until_s:
                return Page(rows, first)
        return Page(rows, None)

    def _blocks(self, before: int) -> Iterator[tuple[int, int, list[_Tally]]]:
        if (first := tallied_to(self._database) + 1) < before:
            yield first, before, []
        query = f"""
            SELECT last, first, lot, from_ns, to_ns, rowid FROM tallies INDEXED BY tallies_by_last
            WHERE last BETWEEN ? AND ? AND first < ? AND {self._among} ORDER BY last DESC
        """
        found = self._database.execute(query, (self._floor(), before + MOST_ITEMS, before))
        for last, alike in groupby(map(_Tally._make, found), lambda each: each.last):
            tallies = [*alike]
            yield tallies[0].first, last, tallies

    def _floor(self) -> int:
        if self._wanted.shadow is None:
            return 0
        query = "SELECT min(place) FROM items WHERE item = "
        query += "(SELECT min(item) FROM shadow WHERE product = ?)"
        (place,) = self._database.execute(query, (self._wanted.shadow,)).fetchone()
        return int(place or 0) - MOST_ITEMS  # items do not leave the belt in their order

    def _may_hold(self, tally: _Tally) -> bool:
        exit_, called = self._wanted.exit, self._wanted.called
        hour = kept.file_for(self._state, tally.from_ns).stem
        pictured = tally.lot in self._batches or hour in self._hours
        if (self._wanted.labelled or not pictured) and not self._was_touched(tally):
            return False
        if exit_ is None and called is None:
            return True
        found = self._database.execute("SELECT summary FROM tallies WHERE rowid = ?", tally[-1:])
        (summary := Summary()).merge(found.fetchone()[0], tally.from_ns, tally.to_ns)
        if called is None:
            return exit_ in summary.exits
        return any(called == label and exit_ in (None, to) for _, _, label, to in summary.classes)

    def _was_touched(self, tally: _Tally) -> bool:
        if self._touched is None:
            query = f"""
                SELECT DISTINCT place / {_STEP} FROM changes
                CROSS JOIN items ON item = CAST(subject AS INTEGER) WHERE kind = '{ITEM}'
            """
            self._touched = {step for (step,) in self._database.execute(query)}
        return not self._touched.isdisjoint(range(tally.first // _STEP, tally.last // _STEP + 1))

    def _rows(self, first: int, last: int) -> Iterator[Row]:
        wanted, database = self._wanted, self._database
        query = f"""
            SELECT place, item, run, time_ns / {HOUR_NS} FROM items
            WHERE place BETWEEN :first AND :last AND {self._condition} ORDER BY place DESC
        """
        values: dict[str, Any] = wanted._asdict() | {"first": first, "last": last}
        values["quoted"] = json.dumps(wanted.called, ensure_ascii=False)
        found, by_hour = database.execute(query, values).fetchall(), defaultdict(list)
        for _, item, _, hour in found:
            by_hour[hour].append(item)
        held = set[tuple[int, int]]()
        for hour, items in by_hour.items():
            held |= kept.kept_between(self._state, hour * HOUR_NS, min(items), max(items))
        if wanted.labelled:
            held &= Labels(database, [each[1] for each in found]).of_item.keys()
        for place, item, run, _ in found:
            for row in select(database, "WHERE place = ?", (place,)) if (item, run) in held else ():
                if wanted.exit in (None, went(row.record)):
                    yield row
