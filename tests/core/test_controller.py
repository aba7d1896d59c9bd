from typing import get_args

import msgspec
import pytest

from sorter.core import events
from sorter.core.alarms import ALARMS, Alarm
from sorter.core.commands import Command, Infer, SendVerdicts, SetOutputs, Shutter, TakeReference
from sorter.core.controller import Controller
from sorter.core.modes import MODES, Mode, Wish
from sorter.core.outputs import Output
from sorter.core.readings import Reading, Window
from sorter.core.reasons import Reason
from sorter.core.record import AlarmRecord, ItemRecord, Result
from sorter.core.rules import Grade
from sorter.core.units import MS, SECOND
from tests.core.rig import WIDE_AIR, Rig
from tests.lines import plum_line, preset, virtual


def test_item_gets_the_exit_that_its_readings_earn():
    rig = Rig()
    tag = rig.feed(3)
    rig.run(1700)
    assert rig.sent() == [((tag,), 3)]
    record = rig.report(tag, 3)
    assert (record.result, record.exit, record.grade, record.rule, record.reason) == (
        Result.FIRED, "bin-3", "third", "defects", None,
    )  # fmt: skip
    assert rig.core.in_flight == 0


@pytest.mark.parametrize(
    ("silent", "reason"),
    [("camera", Reason.NO_READING), ("nir", Reason.NO_READING), ("inference", Reason.LATE)],
)
def test_missing_answer_costs_only_its_own_item(silent, reason):
    rig = Rig()
    rig.deaf.add((2, silent))
    tags = [rig.feed(exit_) for exit_ in (1, 2, 3)]
    rig.run(1700)
    assert rig.sent() == [((tags[0],), 1), ((tags[2],), 3)]
    assert rig.report(tags[1], 0).reason is reason


@pytest.mark.parametrize("station", ["camera", "nir"])
def test_reading_of_another_place_is_no_match(station):
    plan = preset("plums").plan
    only = {
        "models": tuple(m for m in plan.models if station in m.stations),
        "rules": plan.rules[station == "nir" :][:1],
        "views": {station: 1},
    }
    rig = Rig(msgspec.structs.replace(plan, **only))
    rig.shift_mm = 14
    tag = rig.feed(1)
    rig.run(1700)
    record = rig.report(tag, 0)
    assert rig.of(Infer)
    assert not rig.sent()
    assert not record.readings
    assert not record.outputs


def test_camera_that_keeps_contradicting_the_eye_is_not_believed_when_it_agrees():
    rig = Rig()
    rig.shift_mm = 14
    for _ in range(3):
        rig.feed(1)
    rig.run(600)
    rig.shift_mm = 0
    tag = rig.feed(1)
    rig.run(1700)
    assert (Alarm.READINGS_CONTRADICT, "camera") in rig.core.health.alarms
    assert rig.report(tag, 0).reason is Reason.DOUBTFUL_MATCH
    for _ in range(14):
        rig.feed(1)
    rig.run(1700)
    assert rig.sent()
    assert not rig.core.health.alarms


def test_deadline_waits_while_the_belt_stands():
    rig = Rig()
    rig.deaf.add((1, "inference"))
    tag = rig.feed(2)
    rig.run(1000)
    for second in range(2, 60):
        rig.tell(events.PlcPolled(second * SECOND, second * SECOND, float(rig.mm), 0))
    for job, output in zip(rig.of(Infer), (Output("scar"), Output(value=9.0)), strict=True):
        rig.tell(events.Inferred(60 * SECOND, 1, job.job, output))
    assert rig.sent() == [((tag,), 3)]


def test_blast_that_would_touch_a_neighbour_bound_elsewhere_is_withheld():
    rig = Rig(**WIDE_AIR)
    tags = [rig.feed(1), rig.feed(2, gap=6), rig.feed(3, gap=60)]
    rig.run(1700)
    assert rig.sent() == [((tags[2],), 3)]
    records = [rig.report(tag, 0) for tag in tags[:2]]
    assert [(r.reason, r.grade) for r in records] == [
        (Reason.CROWDED, "first"), (Reason.CROWDED, "second"),
    ]  # fmt: skip


def test_close_neighbours_bound_for_one_exit_go_together():
    rig = Rig(**WIDE_AIR)
    tags = rig.feed(2), rig.feed(2, gap=6)
    rig.run(1700)
    assert rig.sent() == [(tags, 2)]


def test_neighbour_without_a_verdict_counts_as_bound_elsewhere():
    rig = Rig(**WIDE_AIR)
    rig.deaf.add((2, "nir"))
    rig.feed(2), rig.feed(2, gap=6)
    rig.run(1700)
    assert not rig.sent()


def test_no_verdict_leaves_until_the_plc_has_told_of_every_follower():
    rig = Rig()
    tag = rig.feed(1)
    poll = rig.poll
    rig.poll = lambda *entries: poll(*entries, drained=False)
    rig.run(1700)
    assert not rig.sent()
    assert rig.report(tag, 0).reason is Reason.LINK_LOST


@pytest.mark.parametrize(
    ("shape", "reason"),
    [({"length": 45, "too_long": True}, Reason.TOO_LONG), ({"length": 15}, Reason.TOO_SHORT)],
)
def test_feed_fault_takes_the_failsafe_exit(shape, reason):
    rig = Rig()
    tag = rig.feed(1, **shape)
    rig.run(1700)
    assert not rig.sent()
    assert rig.report(tag, 0).reason is reason


def test_record_tells_what_the_plc_did_not_what_was_ordered():
    rig = Rig()
    tag = rig.feed(1)
    rig.run(1700)
    record = rig.report(tag, 0)
    assert (record.ordered, record.exit, record.reason) == ("bin-1", "end", Reason.VERDICT_LATE)


def test_item_without_a_report_is_unknown():
    rig = Rig()
    rig.feed(1)
    rig.run(4500)
    (record,) = rig.of(ItemRecord)
    assert (record.result, record.exit, record.reason) == (Result.UNKNOWN, None, Reason.REPORT_LOST)


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (events.PlcRestarted(0), Reason.PLC_RESTARTED),
        (events.ShutdownAsked(0, final=True), Reason.SHUT_DOWN),
    ],
)
def test_items_cut_off_on_the_belt_are_unknown(event, reason):
    rig = Rig()
    rig.feed(1), rig.feed(2)
    rig.tell(event)
    assert [(r.result, r.reason) for r in rig.of(ItemRecord)] == [(Result.UNKNOWN, reason)] * 2


def test_births_that_overflowed_still_get_a_record_each():
    rig = Rig()
    rig.feed(1)
    rig.poll(events.Reported(0, 2, 0), events.Born(0, 5, None), lost=9)
    rig.run(4500)
    assert sorted(record.tag for record in rig.of(ItemRecord)) == [0, 1, 2, 3, 4, 5]
    assert Alarm.REPORTS_LOST in [record.alarm for record in rig.of(AlarmRecord)]


def test_item_keeps_the_recipe_that_it_began_with():
    rig = Rig()
    plan = rig.core.plan
    first = rig.feed(1)
    swapped = (Grade("first", 4), *plan.grades[1:])
    rig.tell(events.RecipeChanged(0, msgspec.structs.replace(plan, digest="new", grades=swapped)))
    second = rig.feed(1)
    rig.run(1700)
    assert rig.sent() == [((first,), 1), ((second,), 4)]
    assert [rig.report(first, 1).recipe, rig.report(second, 4).recipe] == [plan.digest, "new"]


def test_permit_follows_the_mode():
    rig = Rig()
    steps = [
        (events.PartChanged(0, "camera", False), Mode.DEGRADED, True),
        (events.LinkChanged(0, False), Mode.FAULT, False),
        (events.OperatorAsked(0, Wish.STOP), Mode.FAULT, False),
        (events.LinkChanged(0, True), Mode.READY, False),
        (events.OperatorAsked(0, Wish.BYPASS), Mode.BYPASS, True),
        (events.OperatorAsked(0, Wish.CLEAN), Mode.CLEANING, False),
        (events.PartChanged(0, "camera", True), Mode.CLEANING, False),
        (events.OperatorAsked(0, Wish.START), Mode.SORTING, True),
        (events.ShutdownAsked(0), Mode.STOPPING, False),
    ]
    for event, mode, permit in steps:
        rig.tell(event)
        assert (rig.core.health.mode, rig.of(SetOutputs)[-1].permit) == (mode, permit)


def test_no_permit_until_every_part_is_up():
    core = Controller(plum_line(), preset("plums").plan)
    *most, last = sorted(core.health.down)
    told = [events.LinkChanged(0, True), *(events.PartChanged(0, part, True) for part in most)]
    assert not [c for event in told for c in core.handle(event) if isinstance(c, SetOutputs)]
    assert SetOutputs(True) in core.handle(events.PartChanged(0, last, True))


def test_tables_have_a_row_for_every_mode_and_alarm():
    assert (set(MODES), set(ALARMS)) == (set(Mode), set(Alarm))


def test_reading_becomes_a_verdict_with_no_belt():
    rig = Rig()
    rig.commands.clear()
    rig.tell(events.Triggered(0, 0, 7, 0, 5 * MS, SECOND))
    for window in rig.of(Window):
        reading = Reading(window.device, 1, (1,), 0, MS, MS)
        rig.tell(events.ReadingDone(MS, window.item, window.station, window.attempt, reading))
    for job, output in zip(rig.of(Infer), (Output("sound"), Output(value=5.0)), strict=True):
        rig.tell(events.Inferred(2 * MS, job.item, job.job, output))
    (record,) = rig.of(ItemRecord)
    assert (record.result, record.ordered, record.exit) == (Result.MEASURED, "bin-2", None)
    assert not rig.of(SendVerdicts)


def test_mailbox_is_answered_failsafe_at_the_deadline():
    rig = Rig()
    rig.tell(events.Triggered(0, 0, 7, 0, 5 * MS, SECOND, True))
    rig.tell(events.Tick(SECOND))
    assert rig.sent() == [((7,), 0)]
    rig.tell(events.Posted(SECOND, 0, 7))
    (record,) = rig.of(ItemRecord)
    assert (record.result, record.reason) == (Result.SENT, Reason.NO_READING)


def test_serialised_events_replay_to_the_same_commands():
    run = virtual("coal", "rough", "link-drops", "plc-stop", items=500)
    handle, trace = run.core.handle, []

    def recording(event):
        commands = handle(event)
        trace.append((msgspec.msgpack.encode(event), msgspec.msgpack.encode(commands)))
        return commands

    run.core.handle = recording
    run.run()
    again = Controller(run.core.line, run.core.plan)
    kinds = set()
    for event, commands in trace:
        given = again.handle(msgspec.msgpack.decode(event, type=events.Event))
        assert msgspec.msgpack.encode(given) == commands
        kinds |= {type(command) for command in given}
    assert kinds == set(get_args(Command)) - {TakeReference, Shutter}  # its spectra need none


def test_item_from_before_a_restart_is_recorded_without_an_invented_order():
    rig = Rig()
    rig.tell(events.LinkChanged(0, True, boot=7))
    record = rig.report(900, 4)
    assert (record.boot, record.tag, record.ordered, record.exit, record.reason) == (
        7, 900, None, "bin-4", Reason.EARLIER_RUN,
    )  # fmt: skip


def test_feeder_stays_stopped_while_the_journal_is_far_behind():
    rig = Rig()
    rig.tell(events.JournalBehind(0, True, 0))
    rig.tell(events.Tick(60 * SECOND))
    assert not rig.of(SetOutputs)[-1].permit
    rig.tell(events.JournalBehind(0, False, 0))
    assert rig.of(SetOutputs)[-1].permit


def test_device_that_runs_but_gives_nothing_raises_an_alarm():
    rig = Rig(msgspec.structs.replace(preset("plums").plan, models=(), views={"nir": 1}))
    rig.shift_mm = 14  # so that no spectrum lies on its item
    for _ in range(6):
        rig.feed(1)
    rig.run(1000)
    assert (Alarm.NO_READINGS, "nir") in rig.core.health.alarms
