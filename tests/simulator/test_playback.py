"""A recording is fed to the real daemon."""

import asyncio
import json
import os
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from sorter.cli.playback_text import playback_text
from sorter.config.presets import PRESETS
from sorter.config.writing import as_toml
from sorter.core.commands import SendVerdicts
from sorter.core.controller import Controller
from sorter.core.errors import BadInputError
from sorter.core.events import Gauged, PlcFlag, PlcPolled, Reported
from sorter.core.item import Item
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord, Result
from sorter.core.units import SECOND
from sorter.daemon.asking import ask
from sorter.records.journal import read_records
from sorter.records.queries import last_run
from sorter.records.schema import reading
from sorter.records.trace_folder import join_traces
from sorter.simulator.playback import play
from sorter.simulator.playback.clock import Clock
from sorter.simulator.playback.finding import Missing
from sorter.simulator.playback.ledger import COUNTS, Ledger
from sorter.simulator.playback.pairing import Pair
from sorter.simulator.playback.plc import Plc
from sorter.simulator.playback.programme import Programme, Wishes
from sorter.simulator.playback.scout import Scout, Taped
from sorter.simulator.replay.reading import read_stretches
from sorter.simulator.replay.recorded import station_of
from tests.lines import altered_model, edited, preset, report, virtual
from tests.simulator.test_mailbox_line import mailbox
from tests.simulator.test_overflow import overflowing

SWAPPED = [('"bin-1"', '"other"'), ('"bin-2"', '"bin-1"'), ('"other"', '"bin-2"')]


def recorded(factory, config, *faults, **options):
    state = factory.mktemp("s")
    virtual(config, *faults, state=state, **options).run()
    return state


def items_of(state):
    records = read_records(state / "journal.sqlite")
    return sorted((r for r in records if isinstance(r, ItemRecord)), key=lambda r: r.item)


def fates(state):
    return [(r.lane, r.tag, r.ordered, r.result, r.exit, r.reason) for r in items_of(state)]


def played(trace, *options):
    result = report("simulate", "--trace", trace, *options)
    assert sum(result[count] for count in COUNTS) == result["fed"]
    assert not (result["unaccounted"] or result["missorted"] or result["lost_records"])
    return result


@pytest.fixture(scope="module")
def pictured(tmp_path_factory):
    """A trace with crops and spectra."""
    return next(recorded(tmp_path_factory, "coal", items=30, symbolic=False).glob("traces/*"))


def first(trace):
    return next(read_stretches([trace]))


def programme(start, folder, trace, config=None, models=()):
    said = []
    return Programme(start, Wishes([trace], config, models, folder, folder, said.append)), said


def test_real_daemon_journals_a_rough_run_with_outages_just_as_it_was(tmp_path_factory):
    """With no readings in the trace, outputs serve; so a busy machine changes nothing."""
    old = recorded(tmp_path_factory, "coal", "rough", "link-drops", "power-cycle", items=600)
    new = tmp_path_factory.mktemp("s")
    result = played(old, "--speed", 1000, "--state", new)
    assert fates(new) == fates(old)
    assert {"plc_restarted", "no_reading"} <= result["reasons"].keys()
    assert (result["clean"], result["changed"], result["fed"]) == (True, 0, len(fates(old)))
    assert "trace_lost" not in result["alarms"]
    assert playback_text(result).endswith("\nclean")


def test_real_daemon_plays_a_trace_that_begins_mid_run_is_cut_and_goes_on(tmp_path_factory):
    old, folder = recorded(tmp_path_factory, "coal", items=700), tmp_path_factory.mktemp("t")
    (whole,) = old.glob("traces/*")
    began = first(whole).start.time_ns
    join_traces([whole], cut := folder / "a.mcap", to_ns=began + 15 * SECOND)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 2 // 3])
    join_traces([whole], folder / "b.mcap", from_ns=began + 31 * SECOND)
    result = played(folder, "--speed", 1000)
    assert [gap["cause"] for gap in result["gaps"]] == ["cut"]
    assert (result["clean"], result["changed"]) == (True, 0)
    assert result["as_decided"] > 50
    assert 10 < result["incomplete"] < 100


def test_real_daemon_answers_a_mailbox_and_keeps_its_links_failures(tmp_path_factory):
    config = mailbox(tmp_path_factory.mktemp("c"), "eye", "modbus-rtu")
    old = recorded(tmp_path_factory, config, "unplugged", items=30)
    new = tmp_path_factory.mktemp("s")
    assert played(old, "--speed", 1000, "--state", new)["clean"]
    assert fates(new) == fates(old)
    assert {fate[3] for fate in fates(new)} == {Result.SENT, Result.UNKNOWN}


def test_real_daemon_runs_another_recipe_on_the_crops_and_takes_a_lot(pictured, tmp_path_factory):
    folder, state = tmp_path_factory.mktemp("c"), tmp_path_factory.mktemp("s")
    config = edited(folder, "coal", [("lead_ms = ", "lead_ms = 1")], SWAPPED)
    model = altered_model(folder / "lumps.onnx", folder / "new.onnx")
    options = "--trace", pictured, "--model", model, "--state", state, "--json"
    command = [sys.executable, "-m", "sorter", "simulate", config, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while process.poll() is None and not (state / "control.sock").exists():
            time.sleep(0.02)
        lot = ask(state / "control.sock", "lot-start", name="tried")["lot"]["id"]
        output, said = process.communicate(timeout=120)
    result, other = json.loads(output), {"bin-1": "bin-2", "bin-2": "bin-1"}
    assert b"The recording's geometry is used" in said
    pairs = list(zip(items_of(pictured.parent.parent), items_of(state), strict=True))
    sorted_ = [(was, now) for was, now in pairs if not (was.reason or now.reason)]
    assert sorted_  # a busy machine may lose some
    for was, now in sorted_:
        assert (now.outputs, now.exit) == (was.outputs, other[was.exit])
    assert result["changed"] >= len(sorted_)
    assert result["outputs"]["computed"] >= len(sorted_) > result["outputs"]["recorded"] == 0
    assert pairs[-1][1].lot == lot
    with reading(state / "journal.sqlite") as database:
        assert last_run(database).record.simulated


def test_real_daemon_runs_the_model_on_a_benchs_spectra(tmp_path):
    report("simulate", "wool", "--items", 2, "--record", tmp_path / "wool.mcap")
    new = altered_model(PRESETS / "wool/wool.onnx", tmp_path / "new.onnx")
    result = played(tmp_path / "wool.mcap", "--model", new, "--speed", 3)
    assert (result["as_decided"], result["changed"]) == (2, 0)


def test_no_file_that_a_trace_names_is_opened_nor_its_retention_obeyed(pictured, tmp_path):
    os.mkfifo(trap := tmp_path / "trap")  # opening it would hang, or be refused
    start = first(pictured).start
    station, (product,) = station_of(start.opening.about), start.products
    cameras = [each.model_copy(update={"background": str(trap)}) for each in station.cameras]
    records = station.records.model_copy(update={"journal_days": 1.0})
    named = station.model_copy(update={"cameras": cameras, "records": records, "recipe": str(trap)})
    opening = replace(start.opening, about=replace(start.opening.about, station=as_toml(named)))
    copy = tmp_path / "copy.onnx"
    identity = replace(product.models["lumps"], file=str(copy), digest="unknown")
    copy.write_bytes((PRESETS / "coal/lumps.onnx").read_bytes())
    recipe = product.recipe.replace('file = "', f'wavelengths_file = "{trap}"\nfile = "{trap}')
    products = [replace(product, recipe=recipe, models={"lumps": identity})]
    own, said = programme(replace(start, opening=opening, products=products), tmp_path, pictured)
    assert isinstance(own.setup.models["lumps"], Missing)
    assert own.first_product()[0].files == {}
    assert "its recorded outputs serve" in said[0]
    assert str(trap) not in as_toml(own.setup.station) + as_toml(own.setup.recipe)
    assert own.setup.station.records.journal_days is None


def test_models_are_found_by_digest_under_any_name(pictured, tmp_path):
    start, copy = first(pictured).start, tmp_path / "renamed.onnx"
    copy.write_bytes((PRESETS / "coal/lumps.onnx").read_bytes())
    (kept,) = pictured.parent.parent.glob("recipes/*/*.onnx")
    cases = (pictured, [], kept), (tmp_path / "a/b", [], PRESETS / "coal/lumps.onnx")
    for trace, given, found in *cases, (pictured, [copy], copy):
        own, _ = programme(start, tmp_path, trace, models=given)
        assert (own.setup.models["lumps"].path, own.setup.plan) == (found, start.products[0].plan)


def test_recipe_that_needs_what_was_not_recorded_is_refused(pictured, tmp_path):
    views = [('file = "lumps.onnx"', 'file = "lumps.onnx"\nviews = 2')]
    config = edited(tmp_path, "coal", recipe=views)
    with pytest.raises(BadInputError, match="it holds no series of 2 views"):
        programme(first(pictured).start, tmp_path, pictured, config)


@pytest.mark.parametrize(
    ("content", "speed", "message"),
    [(b"text", 1, "not a trace"), (None, 1, "no such file"), (b"", float("nan"), "--speed")],
)
def test_bad_input_is_refused_before_any_state_is_made(tmp_path, content, speed, message):
    if content is not None:
        (tmp_path / "t").write_bytes(content)
    with pytest.raises(BadInputError, match=message):
        play(tmp_path / "t", None, [], speed, tmp_path / "state", print)
    assert not (tmp_path / "state").exists()


def test_scout_gives_each_tag_its_own_readings_and_counts_items_never_asked_for(pictured):
    scout, (one, _, three, *rest) = Scout(first(pictured)), items_of(pictured.parent.parent)
    for record in three, one:
        taped = scout.take(0, record.tag, 0)
        assert (taped.record.item, taped.readings.item) == (record.item,) * 2
    assert scout.untaken() == 1 + len(rest)


@pytest.mark.parametrize(
    ("was", "now", "counted", "clean"),
    [
        ({}, {}, {"as_decided"}, True),
        ({}, {"grade": "x", "ordered": "x", "exit": "x"}, {"missorted", "changed"}, False),
        ({}, {"exit": "x"}, {"missorted"}, False),
        ({}, {"recipe": "new", "ordered": "x", "exit": "x"}, {"as_decided", "changed"}, True),
        ({}, "late", {"failsafe", "changed", "missed_deadlines", "spoiled"}, False),
        ("late", {}, {"as_decided", "recovered"}, True),
        ({"reason": Reason.OVERFLOW}, {"reason": Reason.OVERFLOW}, {"as_decided"}, True),
        ("doubtful_match", {}, {"missorted", "changed"}, False),
        ({}, {"result": Result.UNKNOWN, "exit": None}, {"uncontrolled"}, True),
    ],
)
def test_each_item_is_counted_against_the_recording(pictured, was, now, counted, clean):
    sound = next(each for each in items_of(pictured.parent.parent) if not each.reason)

    def changed(how):
        lost = {"ordered": "end", "exit": "end", "grade": None, "rule": None}
        return replace(sound, **(how if isinstance(how, dict) else lost | {"reason": Reason(how)}))

    ledger = Ledger(preset("coal").line)
    ledger.add(sound, Pair(Taped(sound, None)))
    ledger.counts["as_decided"] = 0
    ledger.add(changed(now), Pair(Taped(changed(was), None)))
    assert set(+ledger.counts) - {"items", "judged"} == counted
    assert ledger.report()["clean"] == clean


@pytest.mark.parametrize(("near", "counted"), [(True, "as_a_bin_changed"), (False, "missorted")])
def test_an_overflow_may_differ_from_the_recording_only_as_a_bin_changes(pictured, near, counted):
    was = next(each for each in items_of(pictured.parent.parent) if not each.reason)
    live = replace(was, ordered="x", exit="x", reason=Reason.OVERFLOW)
    ledger = Ledger(preset("coal").line)
    ledger.add(live, Pair(Taped(was, None), near_switching=near))
    assert (ledger.counts[counted], ledger.report()["clean"]) == (1, near)


def test_real_daemon_overflows_where_the_recording_did(tmp_path_factory, tmp_path):
    old = recorded(tmp_path_factory, overflowing(tmp_path), "filling-bins", items=300)
    new = tmp_path_factory.mktemp("s")
    result = played(old, "--speed", 1000, "--state", new)
    assert fates(new) == fates(old)
    assert result["clean"] and result["reasons"]["overflow"] > result["failsafe"]


@pytest.mark.parametrize(
    ("was", "reported", "order", "belt_mm", "flags", "expected"),
    [
        ("bin-1", (1, None), 2, 0, 0, (2, None)),
        ("bin-1", (1, None), None, 0, 0, (0, None)),
        ("bin-1", (1, None), 1, 1e5, 0, (0, None)),  # past the commit point
        ("end", (0, None), 1, 0, PlcFlag.LOW_AIR, (0, Reason.LOW_AIR)),
        ("bin-1", (None, Reason.CUT_SHORT), 2, 0, 0, (None, Reason.CUT_SHORT)),
        ("bin-1", (None, Reason.CUT_SHORT), None, 0, 0, (0, None)),
        ("bin-1", (None, Reason.TOO_FAST), None, 0, 0, (None, Reason.TOO_FAST)),
    ],
)
def test_stand_in_plc_obeys_a_verdict_in_time_and_keeps_the_lines_failures(
    was, reported, order, belt_mm, flags, expected
):
    setup = preset("coal")
    core, record = Controller(setup.line, setup.plan), SimpleNamespace(ordered=was, reason=None)
    core.tracker.belt.add(1, belt_mm)
    pair = Pair(Taped(record, setup.plan), Item(1, 0, 7, setup.plan, {}, 0, 0))
    plc = Plc(core, SimpleNamespace(by_tag={(0, 7): pair}, catch_up=lambda: None), Clock(1), print)
    if order:
        plc.submit(SendVerdicts(0, (7,), order))
    poll = PlcPolled(2, 2, belt_mm, flags, (Reported(0, 7, *reported),))
    assert plc.polled(poll).entries == (Reported(0, 7, *expected),)


def test_clock_keeps_its_pace_never_passes_the_next_event_and_skips_a_silence():
    async def run():
        clock, began = Clock(20), time.monotonic()
        clock.begin(0)
        await clock.reach(at := clock.moved_ns(SECOND))
        assert time.monotonic() - began >= 0.045
        await asyncio.sleep(0.01)
        assert clock.now() == at
        assert clock.moved(Gauged(SECOND, "a", 1, 2 * SECOND)) == Gauged(at, "a", 1, at + SECOND)
        before = time.monotonic_ns()
        assert before <= clock.on_host(at + 20 * SECOND) - SECOND <= time.monotonic_ns()
        await clock.reach(at + 10**6 * SECOND)
        assert clock.played_ns == SECOND

    asyncio.run(run())
