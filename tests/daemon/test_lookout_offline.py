import asyncio

import msgspec

from sorter.core import events
from sorter.core.alarms import Alarm
from sorter.core.reasons import Reason
from sorter.core.record import AlarmRecord, ItemRecord
from sorter.daemon.lookout import Lookout
from sorter.daemon.products import product_of
from sorter.daemon.tally import Exits, Tally
from tests.core.rig import Rig
from tests.lines import preset


def watched(rig, status=dict):
    lookout = Lookout(rig.core, status, lambda: rig.now)
    lookout.add(print)
    return lookout


def last_record(rig):
    return [each for each in rig.commands if isinstance(each, ItemRecord)][-1]


def test_each_birth_and_verdict_is_told_once_and_again_to_a_newcomer():
    lookout = watched(rig := Rig())
    tag = rig.feed(2)
    first = lookout.look()
    assert [(each.item, each.length_mm) for each in first.born] == [(1, 30)] and not first.decided
    rig.run(1200)
    second = lookout.look()
    assert [(each.item, each.exit) for each in second.decided] == [(1, "bin-2")] and not second.born
    lookout.add(repr)
    whole = lookout.look()
    assert whole.whole and len(whole.born) == len(whole.decided) == 1
    rig.poll(events.Reported(0, tag, 2))
    lookout.recorded(record := last_record(rig))
    last = lookout.look()
    assert [each.exit for each in last.ended] == ["bin-2"] and not last.decided
    # At 1 mm/ms, from where its spectrum is whole until three polls short of the commit point.
    line = rig.core.line
    assert abs(record.spare_ms - (line.commit_mm - 830 - 3 * line.cycle_ns / 1e6)) < 30


def test_item_that_came_and_went_between_two_looks_is_still_told():
    lookout = watched(rig := Rig())
    tag = rig.feed(3)
    rig.run(1200)
    rig.poll(events.Reported(0, tag, 3))
    lookout.recorded(last_record(rig))
    assert [each.grade for each in lookout.look().decided] == ["third"]


def test_feed_that_fails_costs_its_watchers_and_not_the_line():
    async def run():
        task = asyncio.create_task(watched(Rig(), lambda: 1 / 0).run())
        await asyncio.sleep(0.1)
        return task.done()

    assert not asyncio.run(run())


def test_item_that_an_earlier_run_left_open_counts_once_in_its_lot():
    rig = Rig()
    rig.poll(events.Reported(0, 7, 1))
    heard = msgspec.structs.replace(last_record(rig), lot=1)
    assert heard.reason is Reason.EARLIER_RUN
    for counted, items in ({(heard.boot, 1, 7)}, 1), (set(), 2):
        tally = Tally(product_of(preset("plums")), {1: Exits([None])}, counted)
        tally.add(heard)
        assert tally.status([1])["lot_counts"]["items"] == items


def test_warning_whose_cause_changes_is_not_recorded_as_cleared():
    rig = Rig()
    for why in "no answer", "refused", "":
        rig.tell(events.Warned(rig.now, Alarm.BROKER_DOWN, why))
    records = [each for each in rig.commands if isinstance(each, AlarmRecord)]
    assert [(each.active, each.detail) for each in records] == [
        (True, "no answer"),
        (True, "refused"),
        (False, ""),
    ]
