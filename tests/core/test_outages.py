"""What the journal says of restarts, and of blasts that the PLC withheld."""

from functools import partial

import pytest

from sorter.core import events
from sorter.core.alarms import Alarm
from sorter.core.clock import PlcClockFit
from sorter.core.commands import SetOutputs
from sorter.core.reasons import Reason
from sorter.core.record import GapRecord, ItemRecord, Result
from sorter.core.units import MS, SECOND
from tests.core.rig import WIDE_AIR, Rig


def test_restart_of_the_plc_leaves_a_gap_record_from_before_it_was_last_heard():
    rig = Rig()
    heard = rig.now
    rig.mm += 2000
    rig.tell(events.PlcRestarted(rig.now))
    rig.poll(drained=False)
    assert not rig.of(GapRecord)
    rig.run(20)
    (gap,) = rig.of(GapRecord)
    assert gap.from_ns < heard - 42 * MS < heard + 2000 * MS < gap.now


@pytest.mark.parametrize(
    ("boot", "new", "rows", "gaps"),
    [(5, False, [8], 0), (6, False, [6, 7, 8], 1), (5, True, [6, 7, 8], 1)],
)
def test_report_that_the_last_run_recorded_is_not_recorded_twice(boot, new, rows, gaps):
    rig = Rig()
    rig.tell(events.Resumed(rig.now, rig.now, 5, ((0, 6), (0, 7))))
    rig.tell(events.LinkChanged(rig.now, True, boot=boot, new_boot=new))
    births = events.Born(0, 7, None), events.Born(0, 8, None)
    rig.poll(*births, *(events.Reported(0, tag, 0) for tag in (6, 7, 8)))
    assert [record.tag for record in rig.of(ItemRecord)] == rows
    assert len(rig.of(GapRecord)) == gaps


def test_gap_record_covers_an_item_that_had_stood_in_the_eye():
    rig = Rig()
    stopped = rig.now
    for seconds in range(1, 10):
        rig.tell(events.PlcPolled(stopped + seconds * SECOND, stopped + seconds * SECOND, 100.0, 0))
    rig.mm += 10_000
    rig.tell(events.PlcRestarted(rig.now))
    rig.poll()
    assert rig.of(GapRecord)[0].from_ns < stopped


def test_verdict_goes_once_the_follower_is_born_though_the_backlog_never_drains():
    rig = Rig()
    rig.poll = partial(rig.poll, drained=False)
    rig.feed(1)
    rig.run(900)
    assert not rig.sent()
    rig.feed(2)
    assert rig.sent() == [((0,), 1)]


def test_overflow_leaves_a_gap_record():
    rig = Rig()
    rig.poll(lost=3)
    assert [gap.reason for gap in rig.of(GapRecord)] == [Reason.REPORT_LOST]


@pytest.mark.parametrize(("gap", "result"), [(100, Result.PASSED), (8, Result.UNKNOWN)])
def test_withheld_item_is_unknown_if_its_neighbours_air_can_reach_it(gap, result):
    rig = Rig(**WIDE_AIR)
    rig.feed(1), rig.feed(1, gap=gap)
    rig.run(1500)
    assert rig.report(0, 1).result is Result.FIRED
    assert rig.report(1, 0, Reason.LOW_AIR).result is result


def test_item_that_lost_its_place_keeps_no_readings():
    rig = Rig()
    tag = rig.feed(2)
    rig.run(1200)
    rig.tell(events.PlcPolled(rig.now, rig.now, float(rig.mm), events.PlcFlag.UNSTEADY))
    record = rig.report(tag, 0, Reason.BELT_UNSTEADY)
    assert (record.readings, record.outputs, record.grade) == ({}, {}, None)


def test_full_bin_stops_the_feeder_and_lights_the_lamp_until_it_is_emptied():
    rig = Rig()
    rig.poll(full_bins=0b100)
    assert (Alarm.BIN_FULL, "bin-2") in rig.core.health.alarms
    assert rig.of(SetOutputs)[-1] == SetOutputs(permit=False, lamp=True)
    rig.run(1000)
    assert rig.of(SetOutputs)[-1] == SetOutputs(permit=True, lamp=False)


@pytest.mark.parametrize("way_ms", [0, 9])
def test_clock_fit_holds_while_every_request_waits_for_a_busy_scan(way_ms):
    fit, offset = PlcClockFit(), 777 * MS
    for number in range(300):
        taken, waited = number * 50 * MS, 0 if number < 20 else 25 * MS
        fit.observe(taken, taken + offset - waited, taken + offset + 40 * MS)
        fit.observe_reply(taken, taken + offset + way_ms * MS, quiet=number < 20)
    assert fit.to_host(taken) == pytest.approx(taken + offset, abs=MS / 10)
