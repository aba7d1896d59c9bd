"""A trace gives its own records again, and anything else shows."""

import json
import re
import subprocess
import sys

import msgspec
import pytest

from sorter.core import crowding, events, item
from sorter.core.errors import BadInputError
from sorter.core.units import SECOND
from sorter.daemon.products import product_of
from sorter.daemon.setup import load
from sorter.records import trace_file
from sorter.records.topics import Topic
from sorter.records.trace_file import SEQUENCES
from sorter.simulator.faults import FAULTS, GROUPS
from tests.lines import PLANT, POINT, edited, sorter
from tests.simulator.replay.golden import GOLDEN, ITEMS
from tests.simulator.replay.traces import (
    exact,
    items_in,
    messages_of,
    openings,
    recorded,
    replayed,
    written,
)
from tests.simulator.test_mailbox_line import mailbox
from tests.simulator.test_overflow import overflowing

LINES = {
    "rough": (lambda _: "plums", ["rough"]),
    "bad-line": (lambda _: "plums", ["bad-line"]),
    "killed": (lambda _: "coal", ["pc-killed"]),
    "ten-lane": (lambda _: "ten-lane", ["rough", "slow-inference"]),
    "plant": (lambda at: edited(at, POINT, PLANT), ["low-air", "full-bin", "dead-blasts"]),
    "overflow": (overflowing, ["filling-bins"]),
    "no-clocks": (lambda _: "coal", ["no-clocks", "link-drops", "slow-plc"]),
    "misplaced": (lambda _: "coal", ["camera-offset", "jet-offset"]),
    "mailbox": (lambda at: mailbox(at, "number", "modbus-rtu"), ["rough", "late-verdicts"]),
}


@pytest.fixture(scope="module")
def rough(tmp_path_factory):
    state = tmp_path_factory.mktemp("s")
    assert len(recorded(state, "coal", "rough", items=120)) == 120
    return messages_of(state)


def changed_text(messages, topic, old, new, skip=5):
    at = [n for n, m in enumerate(messages) if m[0] is topic and re.search(old, m[3])][skip]
    edit = (*messages[at][:3], re.sub(old, new, messages[at][3], count=1))
    return [*messages[:at], edit, *messages[at + 1 :]]


def test_the_lines_below_meet_every_fault():
    met = {f for _, names in LINES.values() for name in names for f in GROUPS.get(name, [name])}
    assert met == {name for name, fault in FAULTS.items() if fault.virtual}


@pytest.mark.parametrize("line", LINES)
def test_faulty_run_replays_whole_and_from_each_checkpoint(tmp_path_factory, tmp_path, line):
    state, (config, faults) = tmp_path_factory.mktemp("s"), LINES[line]
    count = 300 if line in ("bad-line", "killed", "ten-lane", "overflow") else 100
    records = recorded(state, config(tmp_path), *faults, items=count, every_s=1.5)
    outcome, messages = exact(state), messages_of(state)
    assert outcome.items == len(records) >= count / 2
    assert [gap.cause for gap in outcome.gaps] == ["between_runs"] * (outcome.runs - 1)
    assert line != "killed" or (outcome.gaps[0].items, outcome.gaps[0].on_belt > 0) == (0, True)
    starts = openings(messages)
    assert len(starts) > 2
    for start, end in zip(starts, [*starts[2:], None, None], strict=True):
        part = messages[start:end]
        assert exact(written(tmp_path / f"{start}.mcap", part)).items == items_in(part)


def test_stored_trace_still_replays_with_no_change():
    outcome, changes = replayed(GOLDEN)
    assert (outcome.items, changes, outcome.gaps) == (ITEMS, [], [])
    assert GOLDEN.stat().st_size < 100_000


def test_recipe_that_was_swapped_in_replays(tmp_path_factory, tmp_path):
    other = product_of(load(edited(tmp_path, "coal", recipe=[('"bin-2"', '"end"')])))

    def swap(run):
        run._records.tracer.product(other)
        run.tell(events.RecipeChanged(run.now, other.plan))

    def prepared(run):
        run.at(3 * SECOND, swap, run)
        run.referee.receive = run.referee.review = lambda *_, **__: None

    state = tmp_path_factory.mktemp("s")
    records = recorded(state, "coal", items=100, every_s=0.5, prepared=prepared)
    assert len({record.recipe for record in records}) == 2
    assert exact(state).items == 100
    outcome, changes = replayed(state, recipe=tmp_path / "recipe.toml")
    before = [r.item for r in records if r.recipe != other.plan.digest and r.exit == "bin-2"]
    assert sorted(change.item for change in changes) == sorted(before) != []
    outcome, _ = replayed(state, models=[tmp_path / "lumps.onnx"])
    assert (outcome.changed, outcome.trial.lacking) == (0, {})


def test_edited_output_is_a_change_and_fails_the_command(rough, tmp_path):
    edit = rb'"label":"coal","confidence":0.9', b'"label":"gangue","confidence":0.9'
    path = written(tmp_path / "t.mcap", changed_text(rough, Topic.EVENT, *edit))
    done = sorter("replay", path, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["items"], report["changed"]) == (1, 120, 1)
    (change,) = report["changes"]
    assert {"item", "lot_number", "lane", "time"} < change.keys()
    assert (change["before"]["grade"], change["after"]["grade"]) == ("coal", "gangue")
    assert (change["before"]["ordered"], change["after"]["ordered"]) == ("bin-1", "bin-2")


def test_edited_or_removed_record_is_a_change(rough, tmp_path):
    edit = changed_text(rough, Topic.RECORD, b'"exit":"bin-1"', b'"exit":"bin-2"')
    outcome, (change,) = replayed(written(tmp_path / "a.mcap", edit))
    assert (outcome.passed, change.before.exit, change.after.exit) == (False, "bin-2", "bin-1")
    at = next(at for at, (a, b) in enumerate(zip(rough, edit, strict=True)) if a != b)
    outcome, (change,) = replayed(written(tmp_path / "b.mcap", rough[:at] + rough[at + 1 :]))
    assert (outcome.passed, outcome.items, change.before) == (False, 120, None)


def test_changed_core_shows(rough, tmp_path, monkeypatch):
    path = written(tmp_path / "t.mcap", rough)
    monkeypatch.setattr(crowding, "keep_apart", lambda *_, **__: None)
    outcome, changes = replayed(path)
    assert not outcome.passed
    assert {change.before.reason for change in changes} == {"crowded"}


def test_small_differences_count_apart_and_only_another_version_is_excused(
    rough, tmp_path, monkeypatch
):
    record = item.Item.record
    timeless = lambda *given: msgspec.structs.replace(record(*given), link_wait_ms={})  # noqa: E731
    monkeypatch.setattr(item.Item, "record", timeless)
    outcome, _ = replayed(written(tmp_path / "a.mcap", rough))
    assert (outcome.changed, outcome.passed) == (0, False)
    assert outcome.other_differences == {"link_wait_ms": 120}
    older = [(*m[:3], re.sub(rb'"version":"[^"]*"', b'"version":"0.0.1"', m[3])) for m in rough]
    outcome, _ = replayed(written(tmp_path / "b.mcap", older))
    assert (outcome.changed, outcome.passed, outcome.recorded_by) == (0, True, ["0.0.1"])


def test_event_that_the_core_cannot_take_fails_and_the_rest_replays(rough, tmp_path):
    edit = changed_text(rough, Topic.EVENT, rb'"Born","lane":0', b'"Born","lane":7', skip=30)
    outcome, changes = replayed(written(tmp_path / "t.mcap", edit))
    assert (outcome.passed, outcome.items) == (False, 120)
    assert 0 < len(changes) < 60
    assert "the core failed on a PlcPolled" in outcome.notes[0]


def test_sequences_wrap_with_no_gap(rough, tmp_path):
    counted = Topic.EVENT, Topic.CHECKPOINT
    late = [(t, (n - 400) % SEQUENCES if t in counted else n, *rest) for t, n, *rest in rough]
    whole = exact(written(tmp_path / "a.mcap", late))
    assert (whole.items, whole.gaps) == (120, [])
    holed = [m for m in late if not (m[0] is Topic.EVENT and m[1] in (SEQUENCES - 1, 0))]
    (gap,) = exact(written(tmp_path / "b.mcap", holed)).gaps
    assert 2 <= gap.events < 400


def test_lost_events_are_named_and_the_next_checkpoint_goes_on(rough, tmp_path):
    starts = openings(rough)
    at = next(n for n in range(starts[2] + 60, starts[3]) if rough[n][0] is Topic.EVENT)
    outcome = exact(written(tmp_path / "t.mcap", rough[:at] + rough[at + 20 :]))
    (gap,), lost = outcome.gaps, rough[at : starts[3]]
    assert (gap.cause, gap.events) == ("dropped", sum(m[0] is Topic.EVENT for m in lost))
    assert gap.items == items_in(lost) == 120 - outcome.items > 0
    assert (gap.from_ns, gap.to_ns) == (rough[at - 1][2], rough[starts[3]][2])


def test_missing_file_is_named_until_another_covers_it(rough, tmp_path):
    starts = openings(rough)
    spans = (0, starts[2]), (starts[2], starts[3]), (starts[3], None)
    a, b, c = (written(tmp_path / f"{9 - n}.mcap", rough[slice(*s)]) for n, s in enumerate(spans))
    outcome = exact(c, a)
    (gap,) = outcome.gaps
    assert (gap.cause, gap.items) == ("missing", 120 - outcome.items)
    assert gap.items == items_in(rough[slice(*spans[1])]) > 0
    flight = written(tmp_path / "flight.mcap", rough[starts[1] : starts[3] + 70])
    for files in (a, b, c), (c, flight, a), (tmp_path,), (tmp_path, a, flight):
        outcome = exact(*files)
        assert (outcome.items, outcome.gaps) == (120, [])


def test_file_cut_anywhere_replays_up_to_the_cut(rough, tmp_path):
    messages = rough[: openings(rough)[2] + 100]
    whole = written(tmp_path / "whole.mcap", messages, chunk=7)
    data, cut, counts = whole.read_bytes(), tmp_path / "cut.mcap", []
    for size in range(200, len(data) * 8 // 10, len(data) // 50):
        cut.write_bytes(data[:size])
        outcome = exact(cut)
        assert [gap.cause for gap in outcome.gaps] == ["cut"]
        counts.append(outcome.items)
    assert counts == sorted(counts)
    assert counts[0] == 0 < counts[-1]
    assert (exact(cut, whole).items, exact(cut, whole).gaps) == (items_in(messages), [])


def test_trace_whose_damage_leaves_no_item_does_not_pass(rough, tmp_path):
    spoiled = [(*m[:3], b"{}") if m[0] is Topic.CHECKPOINT else m for m in rough]
    outcome, _ = replayed(written(tmp_path / "t.mcap", spoiled))
    assert (outcome.items, outcome.passed) == (0, False)
    assert "damaged" in [gap.cause for gap in outcome.gaps]


def test_cut_between_an_event_and_its_records_is_no_change(rough, tmp_path):
    at = [n for n, message in enumerate(rough) if items_in([message])][40]
    assert exact(written(tmp_path / "t.mcap", rough[:at])).items == 40


def test_flipped_byte_costs_a_named_gap_and_never_changes_an_item(rough, tmp_path):
    messages = rough[: openings(rough)[3]]
    data, path = written(tmp_path / "whole.mcap", messages).read_bytes(), tmp_path / "t.mcap"
    gaps = 0
    for at in range(100, len(data), len(data) // 40):
        path.write_bytes(data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :])
        outcome = exact(path)
        assert outcome.gaps or outcome.items == items_in(messages)
        gaps += bool(outcome.gaps)
    assert gaps > 10


@pytest.mark.parametrize("content", [b"", b"item,exit\n1,end\n", b"\x89MCAP0\r\n" + bytes(99)])
def test_file_that_is_no_trace_is_refused_alone_and_named_among_others(rough, tmp_path, content):
    (other := tmp_path / "other.mcap").write_bytes(content)
    with pytest.raises(BadInputError, match=r"other\.mcap: not a trace"):
        replayed(other)
    outcome = exact(written(tmp_path / "t.mcap", rough[: openings(rough)[1]]), other)
    assert [gap.file for gap in outcome.gaps] == [str(other)]


def test_newer_format_is_refused_untouched(rough, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(trace_file, "FORMAT", 2)
        before = written(tmp_path / "new.mcap", rough[:99]).read_bytes()
    written(tmp_path / "old.mcap", rough[:99])
    with pytest.raises(BadInputError, match=r"new\.mcap: format = '2'"):
        replayed(tmp_path)
    assert (tmp_path / "new.mcap").read_bytes() == before


def test_plain_replay_loads_no_numeric_library():
    code = (
        "import sys, sorter.cli.replay_output, sorter.simulator.replay.driving;"
        "print(*{'numpy', 'onnxruntime', 'pandas', 'pydantic', 'cv2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
