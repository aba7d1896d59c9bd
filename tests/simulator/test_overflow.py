"""Bins fill on a simulated line, and the referee, the records and a replay all follow."""

import io
from collections import Counter

import pytest

from sorter.core import bins, judge
from sorter.core.reasons import Reason
from sorter.core.record import AlarmRecord, ItemRecord
from sorter.core.rules import Verdict
from sorter.records.reports.document import text_of
from sorter.records.reports.forms import of_selection
from sorter.records.reports.selection import EVERYTHING
from sorter.records.schema import FILE_NAME, reading
from sorter.records.tracer import Tracer
from tests.lines import POINT, clean, edited, virtual
from tests.simulator import test_soft_plc as soft
from tests.simulator.replay.traces import messages_of, openings, recorded, replayed, written

SWITCHES = [
    ("[plc]", '[plant]\nbin_switches = ["bin-1", "bin-2", "bin-4"]\n[plc]'),
    ('cpu = "224XP"', 'cpu = "226"'),
]
OVERFLOWS = [
    ('exit = "bin-1"', 'exit = "bin-1", overflow = "bin-2"'),
    ('"second", exit = "bin-2"', '"second", exit = "bin-2", overflow = "bin-3"'),
    ('exit = "bin-4"', 'exit = "bin-4", overflow = "end"'),
]


def overflowing(folder, station=(), recipe=OVERFLOWS):
    return edited(folder, POINT, [*SWITCHES, *station], recipe)


def heard(run):
    records = []
    run.listeners.append(records.append)
    return records


def overflows(records):
    items = (each for each in records if isinstance(each, ItemRecord))
    return Counter((each.grade, each.exit) for each in items if each.reason is Reason.OVERFLOW)


@pytest.mark.parametrize("plc", [None, "s7-200"])
def test_line_sorts_on_round_a_full_bin_and_stops_when_its_overflow_fills_too(tmp_path, plc):
    run = virtual(overflowing(tmp_path), "filling-bins", plc=plc, items=520)
    records = heard(run)
    report = clean(run)
    assert report["as_decided"] == report["fed"]
    assert overflows(records).keys() == {("first", "bin-2"), ("second", "bin-3")}
    assert overflows(records)["first", "bin-2"] > 5
    raised = [(r.alarm, r.subject) for r in records if isinstance(r, AlarmRecord) and r.active]
    assert raised[:4] == [
        ("bin_overflowing", "bin-1"), ("bin_overflowing", "bin-1"),
        ("bin_full", "bin-1"), ("bin_full", "bin-2"),
    ]  # fmt: skip


def test_overflow_stays_true_through_crowding_outages_and_restarts(tmp_path):
    faults = "rough", "link-drops", "power-cycle", "pc-killed"
    run = virtual(overflowing(tmp_path), *faults, items=700)
    records = heard(run)
    for name in "bin-1", "bin-4":
        run.world.bins.fill(name)
    assert {"earlier_run", "plc_restarted"} < clean(run)["reasons"].keys()
    assert overflows(records).keys() == {("first", "bin-2"), ("fourth", "end")}
    assert not {"bin-1", "bin-4"} & run.referee.exits.keys()


def test_soft_plc_feeds_on_past_a_full_bin(tmp_path):
    run = virtual(soft.rig(tmp_path, soft.PLANT, OVERFLOWS[:1]), items=20)
    run.world.bins.fill("bin-1")
    report = clean(run)
    assert report["reasons"]["overflow"] and "bin-1" not in report["exits"]


def unsaid(plan, verdict, full):
    return Verdict(bins.routed(plan, verdict, full).exit, verdict.grade, verdict.rule)


@pytest.mark.parametrize(
    ("full", "routed"),
    [
        ([], lambda plan, verdict, _: bins.routed(plan, verdict, [1])),
        ([], lambda plan, verdict, _: bins.routed(plan, verdict, [4])),
        (["bin-1"], lambda _, verdict, __: verdict),
        (["bin-1"], unsaid),
    ],
    ids=["with room", "to the fail-safe exit", "never", "with no reason"],
)
def test_referee_catches_a_core_that_overflows_wrongly(tmp_path, monkeypatch, full, routed):
    monkeypatch.setattr(judge, "routed", routed)
    run = virtual(overflowing(tmp_path), items=30)
    for name in full:
        run.world.bins.fill(name)
    assert run.run()["missorted"]


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """The best grade and the reject overflow, for a part of the run."""

    def prepared(run):
        for name in "bin-1", "bin-4":
            run.at(3 * 10**9, run.world.bins.fill, name)
            run.at(6 * 10**9, run.world.bins.empty, name)

    state, config = tmp_path_factory.mktemp("s"), overflowing(tmp_path_factory.mktemp("line"))
    return state, config, recorded(state, config, items=180, every_s=1, prepared=prepared)


def test_report_says_how_many_overflowed_and_where_and_counts_none_as_failsafe(ran):
    state, _, records = ran
    with reading(state / FILE_NAME) as database:
        forms = of_selection(state, database, EVERYTHING)
        for form in "csv", "html":
            forms.writers[form](page := io.StringIO())
            assert "verflows" in page.getvalue()
    report, expected = forms.figures, overflows(records)
    assert expected.keys() == {("first", "bin-2"), ("fourth", "end")}
    assert {(row["grade"], row["exit"]): row["items"] for row in report["overflows"]} == expected
    assert (report["overflowed"], report["as_graded"]) == (expected.total(), 180 - expected.total())
    assert (report["failsafe"], report["failsafes"], report["rejects"]["unconfirmed"]) == (0, [], 0)
    assert report["rejects"]["passed"] == report["exits"][0]["overflowed"] > 0
    assert "Fail-safe or unknown" not in text_of(forms.document)


def test_an_overflowed_items_picture_is_not_kept_as_a_doubt(ran):
    _, config, records = ran
    run = virtual(config)
    settings = run.world.station.records.model_copy(update={"doubt_below": 0, "sample_percent": 0})
    why = Tracer(run.core, 1, None, settings)._why
    assert {why(each) for each in records if each.reason} == {None, "reject"}


def test_trial_applies_each_recipes_own_overflow_to_the_bins_as_they_were(ran, tmp_path):
    state, config, records = ran
    own = config.replace("station.toml", "recipe.toml")
    messages = messages_of(state)
    for start in openings(messages)[::3]:  # some have items that are already judged
        outcome, changes = replayed(
            written(tmp_path / f"{start}.mcap", messages[start:]), recipe=own
        )
        assert (changes, outcome.trial.physical) == ([], 0)
    elsewhere = [('exit = "bin-1"', 'exit = "bin-1", overflow = "bin-3"')]
    overflowing(tmp_path, recipe=elsewhere)
    _, changes = replayed(state, recipe=tmp_path / "recipe.toml")
    ends = {"first": ("bin-3", Reason.OVERFLOW), "fourth": ("bin-4", None)}
    assert {each.item: (each.after.exit, each.after.reason) for each in changes} == {
        each.item: ends[each.grade] for each in records if each.reason
    }
