"""Cases in which the core must hold back although every answer has come."""

import gc

import msgspec

from sorter.core import events
from sorter.core.belt import Belt
from sorter.core.commands import Infer
from sorter.core.item import Item
from sorter.core.matching import doubt
from sorter.core.modes import Wish
from sorter.core.outputs import Output
from sorter.core.readings import Reading, Window
from sorter.core.reasons import Reason
from sorter.core.units import MS
from tests.core.rig import WIDE_AIR, Rig
from tests.lines import plum_line, preset


def test_frame_taken_while_the_belt_was_out_of_sight_is_no_match():
    line, item = plum_line(), Item(1, 0, 0, preset("plums").plan, {}, 0, 0, 85.0, 115.0)
    reading = Reading("camera", 1, (1,), 500 * MS, 500 * MS, 0, edges_mm=(-15.0, 15.0))
    for unseen_ms, expected in ((20, None), (400, Reason.NO_READING)):
        belt = Belt(line.max_acceleration)
        for ms in (500 - unseen_ms // 2, 500 + unseen_ms // 2):
            belt.add(ms * MS, ms)
        assert doubt(line, belt, line.stations[0], item, reading) is expected


def test_result_counts_only_once_its_reading_is_confirmed():
    rig = Rig()
    rig.deaf.add((1, "nir"))
    rig.feed(1)
    while not [window for window in rig.of(Window) if window.station == "nir"]:
        rig.run(10)
    beyond = rig.of(Window)[-1].end_ns + 30 * MS
    reading = Reading("nir", 1, (1,), beyond, beyond, beyond)
    rig.tell(events.ReadingDone(rig.now, 1, "nir", 1, reading))
    rig.tell(events.Inferred(rig.now, 1, rig.of(Infer)[-1].job, Output(value=9.0)))
    rig.deaf = {(1, "inference")}  # so the second try gets a good reading, but no result
    rig.run(1700)
    assert not rig.sent()
    assert rig.report(0, 0).reason is Reason.LATE


def test_pair_is_withheld_when_its_forerunner_has_gone_elsewhere():
    rig = Rig(**WIDE_AIR)
    rig.deaf.add((3, "inference"))
    rig.feed(1), rig.feed(2, gap=6), rig.feed(2, gap=6)
    while rig.core.tracker.items[1].released_ns is None:
        rig.run(10)
    photo, spectrum = [job.job for job in rig.of(Infer) if job.item == 3]
    rig.tell(events.Inferred(rig.now, 3, photo, Output("rain_spot")))
    rig.tell(events.Inferred(rig.now, 3, spectrum, Output(value=9.0)))
    assert [tags for tags, _ in rig.sent() if 1 in tags] == []
    assert rig.report(1, 0).reason is Reason.CROWDED


def test_item_within_reach_of_a_failsafe_blast_goes_with_it():
    rig = Rig(failsafe_exit=4, **WIDE_AIR)
    rig.deaf.add((2, "nir"))
    rig.feed(1, length=42), rig.feed(1, gap=18, length=26)
    rig.run(1700)
    assert not rig.sent()


def test_item_close_behind_the_true_end_of_a_long_one_is_withheld():
    rig = Rig(**WIDE_AIR)
    rig.feed(1, length=45, too_long=True)
    rig.run(100)
    rig.poll(events.Tail(0, 0, rig.items[1][1] + 95))
    tag = rig.feed(2, gap=100)
    rig.run(1700)
    assert rig.report(tag, 0).reason is Reason.CROWDED


def test_item_whose_forerunner_passed_before_the_start_is_withheld():
    rig = Rig()
    rig.items[1] = 11, 41, 1
    rig.poll(events.Born(0, 0, (11, 41)))
    rig.run(1700)
    assert rig.report(0, 0).reason is Reason.LINK_LOST


def test_bypass_judges_nothing():
    rig = Rig()
    rig.tell(events.OperatorAsked(0, Wish.BYPASS))
    tag = rig.feed(1)
    rig.run(1700)
    assert not rig.of(Window)
    assert rig.report(tag, 0).reason is Reason.BYPASS


def test_dense_stream_is_forgotten_as_it_leaves():
    plan = msgspec.structs.replace(preset("plums").plan, name="dense")
    rig = Rig(plan, **WIDE_AIR)
    for _ in range(300):
        rig.feed(1, gap=6)
    gc.collect()
    assert sum(type(o) is Item and o.plan is plan for o in gc.get_objects()) < 150


def test_second_window_does_not_wait_for_one_predicted_on_a_crawling_belt():
    rig = Rig(cycle_ns=40 * MS)
    rig.feed(1)
    rig.run(200)
    now, place = rig.now, float(rig.mm)
    for step_mm in [0.5] * 280 + [15.0] * 10:
        now, place = now + 10 * MS, place + step_mm
        rig.tell(events.PlcPolled(now, now, place, 0))
    first, second = rig.of(Window)
    assert (first.attempt, second.attempt) == (1, 2)
    assert now < first.give_up_ns
