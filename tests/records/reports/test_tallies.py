import math
import statistics
from collections import Counter
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sorter.core.outputs import Output
from sorter.core.record import ModeRecord
from sorter.core.units import MINUTE_NS
from sorter.records import tallies
from sorter.records.reports.report import report_of
from sorter.records.rows import select
from sorter.records.spread import MOST_BINS, Spread
from sorter.records.summary import END_OF_TIME, Summary
from tests.records.reports.ledger import REJECT, Ledger, at, counting_steps

STEPS = st.lists(
    st.tuples(
        st.sampled_from([0, 0, 0.1, 0.1, 1, 4, 50, -3, -70]),  # minutes, some of them backwards
        st.integers(0, 2),
        st.floats(-1e3, 1e3),
        st.sampled_from(["", "", "", "reject", "killed"]),
    ),
    min_size=1,
    max_size=40,
)


@patch.object(tallies, "MOST_ITEMS", 4)
def written(folder, steps):
    ledger, now = Ledger(folder), 0
    ledger.start(0)
    for minutes, lot, value, what in steps:
        now += minutes
        changes = REJECT if what == "reject" else {}
        ledger.items(now, lot=lot, outputs={"sugar": Output(value=value)}, **changes)
        if what == "killed":
            ledger.journal._block = None
    return ledger


@settings(max_examples=60)
@given(steps=STEPS, data=st.data())
def test_tallies_equal_a_count_of_the_rows(tmp_path_factory, steps, data):
    ledger = written(tmp_path_factory.mktemp("s"), steps)
    database = ledger.journal.database
    every = list(select(database))
    edge = st.sampled_from([row.time_ns + off for row in every for off in (-1, 0, 1)])
    start, end = sorted([data.draw(edge), data.draw(edge)])
    lots = data.draw(st.none() | st.sets(st.integers(0, 2)))
    rows = [r for r in every if start <= r.time_ns < end and (lots is None or r.record.lot in lots)]

    assert list(tallies.rows_of(database, lots, start, end)) == rows
    found = tallies.summaries(database, lots, start, end, lambda _: 0).get(0, Summary())
    assert found.lots == Counter((row.record.lot, row.record.reject) for row in rows)
    assert found.minutes == Counter(row.time_ns // MINUTE_NS for row in rows)
    for exit_ in {row.record.exit for row in rows}:
        values = [r.record.outputs["sugar"].value for r in rows if r.record.exit == exit_]
        own = found.spreads["sugar", "s1", ""].exits[exit_]
        assert (own.count, own.least, own.most) == (len(values), min(values), max(values))
        assert own.mean == pytest.approx(statistics.fmean(values), abs=1e-9)
        assert math.sqrt(own.squares / own.count) == pytest.approx(np.std(values), abs=1e-6)

    # With the oldest rows gone, periods that meet still count each item once, and own to any doubt.
    gone = data.draw(st.integers(0, tallies.tallied_to(database)))
    database.execute("DELETE FROM items WHERE place <= ?", (gone,))
    before, after = (
        tallies.summaries(database, None, *times, lambda _: 0).get(0, Summary())
        for times in ((0, end), (end, END_OF_TIME))
    )
    assert before.endings.total() + after.endings.total() == len(every)
    assert abs(before.endings.total() - sum(r.time_ns < end for r in every)) <= before.inexact
    ledger.journal.close()


def test_shift_stays_exact_without_its_rows_and_an_odd_edge_says_that_it_is_not(ledger):
    ledger.start(470)
    for minute in range(471, 490):
        ledger.items(minute, 10)
    ledger.stop(490)
    with ledger.journal.database as database:
        database.execute("DELETE FROM items")
    early = ledger.report(shift="early", date="2026-03-14")
    assert (early["items"], early["notes"]) == (90, [])
    odd = ledger.report(to="2026-03-14 14:03")
    assert odd["inexact_items"] == 50 and "up to 50 items" in odd["notes"][0]


def test_bins_are_the_same_in_any_order_and_survive_any_number():
    values = [*np.random.default_rng(0).normal(1000, 0.01, 3000), 1e300, -1e300, math.nan, math.inf]
    whole, parts = Spread(), Spread()
    whole.take(None, values)
    for start in range(3000, -1, -7):
        (part := Spread()).take(None, values[start : start + 7])
        parts.merge(part)
    parts.take(None, values[:4])
    assert (parts.width, parts.bins) == (whole.width, whole.bins)
    assert 40 < len(whole.bins) <= MOST_BINS and sum(whole.bins.values()) == 3002
    summary = Summary()
    summary._spreads["a", "b", ""] = whole
    (again := Summary()).merge(summary.pack(), 0, 0)
    assert again.spreads == summary.spreads


def test_work_for_a_lot_does_not_grow_with_the_rest_of_the_journal(ledger):
    def work():
        with counting_steps(database) as steps:
            report = report_of(database, ledger.selection(lot="A"), at(10**6))
        return len(steps), report["items"]

    database = ledger.journal.database
    ledger.start(0)
    ledger.items(1, 100, lot=1)
    ledger.lot(1, "A", 0, 2)
    ledger.items(10)
    alone, _ = work()
    ledger.items(11, 5000)
    ledger.add(12, *[ModeRecord(0, "sorting")] * 5000)
    ledger.stop(13)
    with database:
        rows = [(at(20), "x", "label", str(n), "{}") for n in range(5000)]
        database.executemany("INSERT INTO changes VALUES (NULL,?,?,?,?,?)", rows)
    assert work()[0] <= alone + 5

    # Four million more items of its own, which have only tallies.
    summary = tallies.summaries(database, [1])[1]
    (block := Summary()).merge(summary.pack(), at(30), at(31))
    for _ in range(6):
        block.merge(block.pack(), at(30), at(31))
    with database:
        for n in range(1, 626):
            block.from_ns, block.to_ns = at(30 + n / 3), at(30 + n / 3)
            tallies.store(database, 6400 * n, 6400 * n + 6399, 1, block)
        database.execute("DELETE FROM changes")
        database.execute("DELETE FROM events WHERE number > 200")
    steps, items = work()
    assert items == 4_000_100 and steps <= alone + 10
