"""A trial says what the line would have done with another recipe or model."""

import csv
import json
import shutil
from collections import Counter
from datetime import datetime
from itertools import count

import numpy as np
import onnx
import pytest

from sorter.cli.place import change_lot
from sorter.cli.replay_output import show_replay
from sorter.config.presets import PRESETS
from sorter.core import events
from sorter.core.commands import Infer
from sorter.core.controller import Controller
from sorter.core.errors import BadInputError
from sorter.core.outputs import Output
from sorter.core.readings import Reading, Window
from sorter.core.record import Record
from sorter.core.units import MS, SECOND
from sorter.daemon.products import product_of
from sorter.daemon.recording import run_of
from sorter.daemon.setup import load
from sorter.inference.card import CARD_KEY
from sorter.records.entries import Numbered
from sorter.records.readings import pack_readings, unpack_readings
from sorter.records.topics import Topic
from sorter.records.tracer import Tracer
from sorter.simulator.replay import lookahead
from sorter.simulator.replay.candidate import Candidate
from sorter.simulator.replay.driving import replay
from sorter.simulator.replay.sources import source_of
from tests.lines import altered_model, edited, sorter
from tests.simulator.replay.traces import (
    exact,
    messages_of,
    openings,
    recorded,
    replayed,
    written,
)
from tests.simulator.test_mailbox_line import mailbox
from tests.simulator.test_views import EITHER

PLUMS = PRESETS / "plums"
SWEETER = [("below = 6.0", "below = 8.0")]
PICTURED = 24


@pytest.fixture(scope="module")
def pictured(tmp_path_factory):
    state = tmp_path_factory.mktemp("s")
    return state, recorded(state, "plums", items=PICTURED, symbolic=False, every_s=0.7)


def recipe(folder, *edits, name="plums"):
    edited(folder, name, recipe=edits)
    return folder / "recipe.toml"


def recarded(source, path, **changes):
    model = onnx.load(source)
    (entry,) = (each for each in model.metadata_props if each.key == CARD_KEY)
    card = json.loads(entry.value)
    entry.value = json.dumps(card | {key: change(card[key]) for key, change in changes.items()})
    onnx.save(model, path)
    return path


def test_trial_matches_a_line_that_ran_that_recipe_crowding_and_all(tmp_path_factory, tmp_path):
    wide, merged = (
        [("width_mm = 13.0", "width_mm = 45.0")] * 4,
        [(f'"bin-{n}"', '"bin-1"') for n in (2, 3, 4)],
    )
    old, new, ends = tmp_path_factory.mktemp("s"), tmp_path_factory.mktemp("s"), {}
    for state, edits in (old, []), (new, merged):
        config = edited(tmp_path / state.name, station=wide, recipe=edits)
        records = recorded(state, config, "crowding", "touching", items=300)
        ends[state] = {record.item: (record.exit, record.reason) for record in records}
    for state, other in (old, new), (new, old):
        file = tmp_path / other.name / "recipe.toml"
        outcome, changes = replayed(state, recipe=file)
        moved = {change.item: (change.after.exit, change.after.reason) for change in changes}
        assert ends[state] | moved == ends[other]
        assert any("crowded" in (each.before.reason, each.after.reason) for each in changes)
        after = Counter(exit_ for exit_, _ in ends[other].values())
        assert {each.exit: each.after for each in outcome.yields if each.after} == after
        assert sum(move.items for move in outcome.moves if move.from_ != move.to) == len(changes)
        assert outcome.passed


@pytest.mark.parametrize("line", ["bad-line", "mailbox"])
def test_own_recipe_changes_nothing_and_faults_keep_their_items(tmp_path_factory, tmp_path, line):
    state, sweeter = tmp_path_factory.mktemp("s"), recipe(tmp_path / "r", *SWEETER)
    if line == "mailbox":
        records = recorded(state, mailbox(tmp_path, "number", "modbus-rtu"), "rough", items=80)
    else:
        records = recorded(state, "plums", "bad-line", "rough", items=300)
    outcome, changes = replayed(state, recipe=PLUMS / "recipe.toml")
    assert (changes, outcome.trial.regraded, outcome.trial.lacking) == ([], 0, {})
    outcome, changes = replayed(state, recipe=sweeter)
    faulty = {r.item for r in records if r.reason not in (None, "crowded", "low_confidence")}
    assert changes
    assert not faulty & {change.item for change in changes}
    assert {change.after.reason for change in changes} <= {None, "crowded"}
    assert outcome.trial.physical == len(faulty) > 0
    assert outcome.trial.with_readings + outcome.trial.physical == outcome.items == len(records)


def test_items_on_the_belt_at_the_first_checkpoint_are_tried_too(pictured, tmp_path):
    messages = messages_of(pictured[0])
    late = written(tmp_path / "late.mcap", messages[openings(messages)[-2] :])
    other = altered_model(PLUMS / "sugar.onnx", tmp_path / "other.onnx")
    outcome, changes = replayed(late, models=[other])
    assert outcome.trial.models_run == outcome.items > 0
    assert not changes


def test_model_alone_runs_on_the_traced_readings_and_needs_no_other_file(pictured, tmp_path):
    state, records = pictured
    turned = recarded(PLUMS / "defects.onnx", tmp_path / "turned.onnx", classes=lambda c: c[::-1])
    outcome, changes = replayed(state, models=[turned])
    assert outcome.trial.models_run == outcome.trial.with_readings == PICTURED
    line = edited(tmp_path / "line", "plums")
    shutil.copy(turned, tmp_path / "line/defects.onnx")
    truly = {r.item: r.exit for r in recorded(None, line, items=PICTURED, symbolic=False)}
    assert changes
    assert {r.item: r.exit for r in records} | {c.item: c.after.exit for c in changes} == truly


def test_recomputed_outputs_agree_unless_the_readings_are_not_the_items(pictured, tmp_path):
    outcome, changes = replayed(pictured[0], recipe=PLUMS / "recipe.toml", recompute=True)
    again = outcome.trial.recomputed
    assert (outcome.passed, changes, again.compared, again.differing) == (True, [], 2 * PICTURED, 0)

    def spoilt(content):
        item, views = unpack_readings(content)
        return pack_readings(item, views | {"camera": 255 - views["camera"]})

    messages = messages_of(pictured[0])
    messages = [(*m[:3], spoilt(m[3])) if m[0] is Topic.READINGS else m for m in messages]
    path = written(tmp_path / "t.mcap", messages)
    outcome, _ = replayed(path, models=[PLUMS / "defects.onnx"], recompute=True)
    assert (outcome.passed, outcome.trial.recomputed.compared) == (False, PICTURED)
    with pytest.raises(BadInputError, match="none of the models given"):
        other = altered_model(PLUMS / "sugar.onnx", tmp_path / "other.onnx")
        replayed(path, models=[other], recompute=True)


def test_items_whose_readings_are_gone_or_damaged_are_counted_apart(pictured, tmp_path):
    def thinned(topic, item, time_ns, content):
        if topic is not Topic.READINGS or item % 3 == 0:
            return [(topic, item, time_ns, content)]
        odd = pack_readings(item, {"camera": np.zeros(3), "nir": np.zeros((1, 1))})
        return [(topic, item, time_ns, odd if item % 2 else b"?")] * (item % 3 - 1)

    path = written(tmp_path / "t.mcap", [m for e in messages_of(pictured[0]) for m in thinned(*e)])
    outcome, _ = replayed(path, models=[altered_model(PLUMS / "sugar.onnx", tmp_path / "m.onnx")])
    assert (outcome.trial.with_readings, outcome.trial.lacking) == (8, {"readings": 16})
    assert sum(each.after for each in outcome.trial.yields_with_readings) == 8
    assert sum(each.after for each in outcome.yields) == PICTURED


def test_reading_ahead_holds_no_more_for_a_longer_trace(tmp_path_factory, tmp_path, monkeypatch):
    state, held, views = tmp_path_factory.mktemp("s"), [], lookahead.Lookahead.views
    recorded(state, "plums", items=450)
    spy = lambda self, *given: (views(self, *given), held.append(len(self._held)))[0]  # noqa: E731
    monkeypatch.setattr(lookahead.Lookahead, "views", spy)
    outcome, _ = replayed(state, models=[altered_model(PLUMS / "sugar.onnx", tmp_path / "m.onnx")])
    assert outcome.trial.lacking == {"readings": 450}
    assert max(held) < 225


def test_colour_that_was_not_measured_is_a_lack(pictured, tmp_path):
    rule = """
[colours.red]
hue_deg = [340.0, 20.0]
[[rules]]
name = "red"
measure = "camera.red_percent"
bands = [{ below = 0.0, grade = "first" }, { grade = "fourth" }]
[[rules]]"""
    outcome, changes = replayed(pictured[0], recipe=recipe(tmp_path, ("[[rules]]", rule)))
    assert (changes, outcome.trial.lacking) == ([], {"colour": PICTURED})


def test_recipe_that_cannot_do_without_a_sensor_fails_safe_where_one_was_lost(
    tmp_path_factory, tmp_path
):
    state = tmp_path_factory.mktemp("s")
    records = recorded(state, edited(tmp_path, "coal", recipe=EITHER), "lost-readings", items=250)
    _, changes = replayed(state, recipe=PRESETS / "coal/recipe.toml")
    spared = {record.item for record in records if record.lacking and not record.reason}
    assert {change.item for change in changes} == spared != set()
    assert {change.after.exit for change in changes} == {"end"}


def test_recipe_without_its_model_files_uses_the_recorded_ones_and_says_so(pictured, tmp_path):
    alone = shutil.copy(recipe(tmp_path / "r", *SWEETER), tmp_path)
    outcome, changes = replayed(pictured[0], recipe=alone)
    assert changes == replayed(pictured[0], recipe=tmp_path / "r/recipe.toml")[1] != []
    assert "there is no sugar.onnx, so model 'sugar' is the recorded one" in outcome.notes[1]
    with pytest.raises(BadInputError, match=r"sugar-new\.onnx"):
        replayed(pictured[0], recipe=recipe(tmp_path / "t", ('= "sugar.onnx', '= "sugar-new.onnx')))
    renamed = recipe(tmp_path / "n", ("models.sugar", "models.brix"), ('l = "sugar', 'l = "brix'))
    with pytest.raises(BadInputError, match=r"models\.brix\.file"):
        replayed(pictured[0], recipe=shutil.copy(renamed, tmp_path))


def test_slope_and_bias_stay_with_their_own_model_only(tmp_path_factory, tmp_path):
    state, edit = (
        tmp_path_factory.mktemp("s"),
        ("target =", "corrections = [{ bias = 3.0 }]\ntarget ="),
    )
    recorded(state, edited(tmp_path, "plums", recipe=[edit]), items=8, symbolic=False)
    outcome, changes = replayed(state, models=[PLUMS / "sugar.onnx"], recompute=True)
    assert (outcome.passed, changes, outcome.notes) == (True, [], [])
    outcome, _ = replayed(state, models=[altered_model(PLUMS / "sugar.onnx", tmp_path / "m.onnx")])
    assert "slope and bias of model 'sugar' are not applied" in outcome.notes[0]


def test_wavelengths_that_the_trace_lacks_are_refused(pictured, tmp_path):
    wider = lambda nm: [each + 300 for each in nm]  # noqa: E731
    model = recarded(PLUMS / "sugar.onnx", tmp_path / "wide.onnx", wavelengths_nm=wider)
    with pytest.raises(BadInputError, match=r"wide\.onnx needs"):
        replayed(pictured[0], models=[model])

    def narrowed(content):
        item, views = unpack_readings(content)
        return pack_readings(item, views | {"nir": views["nir"][:, :-30]})

    messages = messages_of(pictured[0])
    messages = [(*m[:3], narrowed(m[3])) if m[0] is Topic.READINGS else m for m in messages]
    other = altered_model(PLUMS / "sugar.onnx", tmp_path / "m.onnx")
    with pytest.raises(BadInputError, match="do not cover the wavelengths"):
        replayed(written(tmp_path / "t.mcap", messages), models=[other])


def test_model_that_wants_larger_crops_than_were_recorded_is_told_of(pictured, tmp_path):
    model = onnx.load(
        recarded(PLUMS / "defects.onnx", tmp_path / "m.onnx", photo_px=lambda p: 2 * p)
    )
    (photo,), graph = model.graph.input, model.graph
    for node in graph.node:
        node.input[:] = ["half" if name == "photo" else name for name in node.input]
    for side in photo.type.tensor_type.shape.dim[1:3]:
        side.dim_value *= 2
    slicing = {"starts": [0, 0], "ends": [9999, 9999], "axes": [1, 2], "steps": [2, 2]}
    graph.initializer.extend(
        onnx.numpy_helper.from_array(np.array(v), k) for k, v in slicing.items()
    )
    graph.node.insert(0, onnx.helper.make_node("Slice", ["photo", *slicing], ["half"]))
    onnx.save(model, tmp_path / "m.onnx")
    outcome, _ = replayed(pictured[0], models=[tmp_path / "m.onnx"])
    assert outcome.trial.models_run == PICTURED
    assert "takes crops of" in outcome.notes[0]


def test_lot_or_period_picks_its_own_items(tmp_path_factory, tmp_path):
    state = tmp_path_factory.mktemp("s")
    for name, line, items in ("=1+1", "plums", 20), ("青梅", "plums", 30):
        change_lot(state, "lot-start", name=name)
        recorded(state, line, items=items)
    outcome = exact(state, lot="青梅")
    assert (outcome.items, outcome.journalled, outcome.gaps) == (30, 30, [])
    _, changes = replayed(state, lot="=1+1", recipe=recipe(tmp_path, *SWEETER))
    assert {change.lot_number for change in changes} == {1}
    middle = datetime.fromtimestamp((outcome.from_ns + outcome.to_ns) / 2e9 + 0.7).isoformat()
    early, late = exact(state, to=middle), exact(state / "traces", from_=middle)
    assert early.items == early.journalled == 50 - late.items > 20
    assert late.items
    with pytest.raises(BadInputError, match="holds nothing of period"):
        replayed(state / "traces", to="2020-01-01")
    with pytest.raises(BadInputError, match="need a journal"):
        replayed(state / "traces", lot="青梅")
    change_lot(state, "lot-start", kind="rerun")
    recorded(state, "plums", items=10)
    assert (exact(state, from_="2020-01-01").items, exact(state).items) == (50, 60)


def test_names_stay_text_in_the_table_and_on_the_terminal(pictured, tmp_path, capsys):
    edits = [('name = "sugar"', 'name = "=1+1"'), *SWEETER]
    source, table = source_of([pictured[0]]), tmp_path / "changes.csv"

    def tried(each_change):
        outcome = replay(source, Candidate(recipe(tmp_path / "r", *edits)), each_change)
        outcome.notes.append("\x1b[2J")
        return outcome

    outcome = show_replay(tried, table, as_json=False)
    rows = [*csv.DictReader(table.read_text("utf-8-sig").splitlines())]
    assert [row["rule_after"] for row in rows] == ["'=1+1"] * outcome.changed != []
    text = capsys.readouterr().out
    assert f"{outcome.changed} would change exit" in text
    assert f"had readings for {PICTURED} of {PICTURED}" in text
    assert "\x1b" not in text
    table.write_text("mine")
    with pytest.raises(BadInputError, match="choose another name"):
        show_replay(tried, table, as_json=False)


def test_station_with_no_belt_replays_and_opens_nothing_that_it_names(tmp_path):
    setup, entries = load(edited(tmp_path / "line", "wool")), count(1)
    core = Controller(setup.line, setup.plan)
    tracer = Tracer(core, 1, run_of(setup), setup.station.records)
    tracer.product(product_of(setup))

    def tell(event):
        tracer.event(event)
        for command in core.handle(event):
            now = event.now + MS
            if isinstance(command, Record):
                tracer.record(Numbered(1, next(entries), event.now, command))
            elif isinstance(command, Window):
                reading = Reading(command.device, 1, (1,), command.start_ns, command.end_ns, now)
                tell(events.ReadingDone(now, command.item, command.station, 1, reading))
            elif isinstance(command, Infer):
                tell(
                    events.Inferred(
                        now, command.item, command.job, Output("low", command.item / 10)
                    )
                )

    for part in sorted(core.health.down):
        tell(events.PartChanged(SECOND, part, True))
    for now in range(2 * SECOND, 11 * SECOND, SECOND):
        tell(events.Triggered(now, 0, 0, now, now + MS, now + SECOND, source="../x"))
    path = written(tmp_path / "t.mcap", tracer.take()[0])
    stricter = shutil.copy(recipe(tmp_path / "r", ("= 0.6", "= 0.75"), name="wool"), tmp_path)
    shutil.rmtree(tmp_path / "line")
    assert exact(path).items == 9
    _, changes = replayed(path, recipe=stricter)
    moves = [(each.item, each.before.exit, each.after.exit) for each in changes]
    assert moves == [(6, "low", "laboratory"), (7, "low", "laboratory")]


def test_real_daemon_is_replayed_and_its_model_recomputed(tmp_path_factory):
    state = tmp_path_factory.mktemp("s")
    done = sorter("simulate", "coal", "--realtime", "--items", 15, "--state", state)
    assert done.returncode in (0, 1), done.stderr
    assert exact(state).items >= 15
    outcome, changes = replayed(state, models=[PRESETS / "coal/lumps.onnx"], recompute=True)
    assert (changes, outcome.trial.recomputed.differing) == ([], 0)
    assert outcome.trial.recomputed.compared == outcome.trial.with_readings > 0
