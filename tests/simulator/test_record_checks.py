"""The referee follows a change of product, and the checks after a kill find what they should."""

import sqlite3
from contextlib import closing

import pytest

from sorter.core.events import RecipeChanged
from sorter.core.line import TAGS
from sorter.core.reasons import Reason
from sorter.core.record import GapRecord
from sorter.core.units import SECOND
from sorter.daemon.setup import load
from sorter.records.schema import FILE_NAME
from sorter.simulator.circumstances import left_ns
from sorter.simulator.kills import Kills
from tests.lines import edited, virtual

AT_NS = 4 * SECOND


@pytest.mark.parametrize(
    ("recorded_ns", "right"), [(AT_NS, True), (AT_NS - SECOND, False), (AT_NS + SECOND, False)]
)
def test_each_item_is_judged_by_the_product_in_force_at_its_birth(tmp_path, recorded_ns, right):
    other = load(edited(tmp_path, "coal", recipe=[("bin-1", "end")]))
    run = virtual("coal", items=120)
    run.at(AT_NS, run.tell, RecipeChanged(AT_NS, other.plan))
    run.referee._eras.begin(recorded_ns, other)
    report = run.run()
    assert {"bin-1", "end"} <= report["exits"].keys()
    assert report["clean"] == right
    assert right or 15 < report["missorted"] < 22


@pytest.mark.parametrize(
    ("fault", "killed_s", "gap", "count"),
    [
        ("all-killed", 0.5, True, "uncontrolled"),
        ("all-killed", 0.5, False, "unaccounted"),
        ("all-killed", 1.1, True, "unaccounted"),
        ("all-killed", -1.0, True, "unaccounted"),  # the PLC still had its report
        ("pc-killed", 0.5, True, "unaccounted"),
    ],
)
def test_a_record_may_die_only_in_the_second_before_a_kill_and_in_a_gap(
    fault, killed_s, gap, count
):
    run = virtual("coal", items=5)
    world, referee = run.world, run.referee
    receive, review = referee.receive, referee.review
    referee.receive = lambda record: getattr(record, "item", 0) == 3 or receive(record)

    def at_the_end(final=False):
        if final:
            at_ns = left_ns(world, world.lanes[0][2]) + int(killed_s * SECOND)
            world.faults = frozenset({fault})
            world.troubles.spans["pc-killed"].append((at_ns, at_ns + SECOND))
            world.troubles.spans[fault].append((at_ns - SECOND, at_ns))
            if gap:
                receive(GapRecord(at_ns + SECOND, 0, Reason.KILLED))
            review(final)

    referee.review = at_the_end
    report = run.run()
    assert (report[count], report["as_decided"]) == (1, 4)


def test_a_missing_record_does_not_borrow_that_of_the_next_item_with_its_tag():
    run = virtual("coal", items=TAGS + 5)
    receive, review = run.referee.receive, run.referee.review
    run.referee.receive = lambda record: getattr(record, "item", 0) == 3 or receive(record)
    run.referee.review = lambda final=False: final and review(final)  # as in real time
    report = run.run()
    assert (report["unaccounted"], report["as_decided"]) == (1, TAGS + 4)


@pytest.mark.parametrize(
    ("harm", "gap", "words"),
    [
        ("SELECT 1", True, None),
        ("SELECT 1", False, "no `killed` gap"),
        ("DELETE FROM items WHERE place = 2", True, "differ from the rows"),
        (
            "DELETE FROM tallies; DELETE FROM hours; DELETE FROM items WHERE place > 9",
            True,
            "was missing",
        ),
        (
            "PRAGMA writable_schema = ON; UPDATE sqlite_schema"
            " SET sql = replace(sql, '(item)', '(tag)') WHERE name = 'items_by_item'",
            True,
            "damaged",
        ),
    ],
)
def test_each_kind_of_harm_is_found_after_a_kill(tmp_path_factory, harm, gap, words):
    state = tmp_path_factory.mktemp("s")
    run, bodies = virtual("coal", items=40, state=state), []
    kills = Kills(run.world, 0, state, lambda: run.now)
    kills.look(1, True, 0)
    run.referee._score = lambda body, record: bodies.append((body, record))
    run.run()
    with closing(sqlite3.connect(state / FILE_NAME)) as database:
        database.executescript(harm)
    kills.look(2, True, 60 * SECOND)
    kills.note(GapRecord(run.now + (1 if gap else -1), 0, Reason.KILLED))
    report = kills.report(bodies)
    assert (report["kills"], len(report["failures"])) == (1, bool(words))
    assert not words or words in report["failures"][0]
