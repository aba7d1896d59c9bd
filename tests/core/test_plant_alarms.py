import random

import msgspec
import pytest

from sorter.core import events
from sorter.core.alarms import Alarm
from sorter.core.checkpoint import checkpoint, restore
from sorter.core.commands import Infer, SetOutputs
from sorter.core.controller import Controller
from sorter.core.health import UNKILLABLE, Health
from sorter.core.item import Item
from sorter.core.line import AlarmLimits
from sorter.core.modes import Mode, Wish
from sorter.core.reasons import Reason
from sorter.core.record import AlarmRecord, Result
from sorter.core.reject_share import RejectShare
from sorter.core.rules import Verdict
from sorter.core.streaks import Streaks
from sorter.core.units import MS, SECOND
from tests.core.rig import Rig
from tests.lines import plum_line, preset

PLAN = preset("plums").plan


def standing(health):
    return {alarm: why for (alarm, _), why in health.alarms.items()}


def permit(rig):
    return rig.of(SetOutputs)[-1].permit


def record(reject=False, lane=0, reason=None, result=Result.PASSED, lot=0):
    item = Item(1, lane, 0, PLAN, {}, 0, 0, lot=lot)
    item.verdict = Verdict(
        0, None if reason else PLAN.rejects[0] if reject else PLAN.grades[0].name
    )
    return item.record(0, plum_line(), result, 0, reason)


def crawl(rig, seconds, mm_per_s):
    """The rig's clock is its travel, so this gives the polls itself."""
    now, at_mm = rig.core.tracker.belt.sampled_ns, rig.core.tracker.belt.at_mm
    for _ in range(int(seconds * 100)):
        now, at_mm = now + 10 * MS, at_mm + mm_per_s / 100
        rig.tell(events.PlcPolled(now, now, at_mm, 0))


def fail(rig, items):
    for _ in range(items):
        rig.report(rig.feed(1, too_long=True), 0)


@pytest.mark.parametrize("share", [0, 0.8])
def test_a_belt_that_stands_or_crawls_stops_the_feeder_until_it_runs(share):
    rig = Rig()
    crawl(rig, 1.7, share * rig.core.line.min_speed)
    assert permit(rig)
    crawl(rig, 0.8, share * rig.core.line.min_speed)
    assert Alarm.BELT_STALLED in standing(rig.core.health) and not permit(rig)
    crawl(rig, 0.6, rig.core.line.min_speed)
    assert permit(rig) and rig.core.health.mode is Mode.SORTING


def test_a_belt_at_its_lowest_speed_or_with_short_stops_is_not_stalled():
    rig = Rig()
    for _ in range(5):
        crawl(rig, 3, rig.core.line.min_speed)
        crawl(rig, 1.2, 0)
    assert not rig.of(AlarmRecord)


def test_a_line_that_the_operator_stopped_may_stand_but_does_not_start_so():
    rig = Rig()
    rig.tell(events.OperatorAsked(rig.now, Wish.CLEAN))
    crawl(rig, 5, 0)
    assert rig.core.health.mode is Mode.CLEANING
    rig.commands.clear()
    rig.tell(events.OperatorAsked(6 * SECOND, Wish.START))
    assert Alarm.BELT_STALLED in standing(rig.core.health)
    assert not any(each.permit for each in rig.of(SetOutputs))


@pytest.mark.parametrize("share", [0, 1])
def test_a_belt_that_stands_when_the_daemon_starts_is_not_fed(share):
    core, now = Controller(plum_line(), PLAN), 0
    core.handle(events.LinkChanged(now, True))
    for now in range(0, 400 * MS, 10 * MS):
        core.handle(events.PlcPolled(now, now, share * core.line.min_speed * now / SECOND, 0))
    for part in [*core.health.down]:
        core.handle(events.PartChanged(now, part, True))
    assert core.health.mode is (Mode.SORTING if share else Mode.FAULT)


def test_a_count_that_begins_again_is_no_stall():
    rig = Rig(alarms=AlarmLimits(stall_ns=SECOND // 2))
    crawl(rig, 3, 1000)
    rig.tell(events.PlcRestarted(7 * SECOND))
    rig.tell(events.PlcPolled(7 * SECOND, 7 * SECOND, 0.0, 0))
    assert Alarm.BELT_STALLED not in standing(rig.core.health)


def test_a_run_of_failsafes_warns_until_an_item_is_sorted():
    rig = Rig()
    fail(rig, 19)
    assert not standing(rig.core.health)
    fail(rig, 1)
    why = "20 in a row on lane 1, the last for too_long"
    assert standing(rig.core.health) == {Alarm.FAILSAFE_RUN: why} and permit(rig)
    tag = rig.feed(1, gap=200)
    rig.run(rig.core.line.commit_mm)
    assert rig.report(tag, 1).reason is None
    assert not standing(rig.core.health)


def test_a_longer_run_stops_the_feeder_until_the_operator_starts_it():
    rig = Rig(alarms=AlarmLimits(failsafe_run=2, failsafe_stop=4))
    fail(rig, 3)
    assert permit(rig)
    fail(rig, 1)
    rig.tell(events.Tick(rig.now + 600 * SECOND))
    assert not permit(rig)
    rig.tell(events.OperatorAsked(rig.now, Wish.START))
    assert permit(rig) and not standing(rig.core.health)
    fail(rig, 4)
    assert not permit(rig)


def test_sound_lanes_hide_no_lanes_run():
    health = Health([], Wish.START, [])
    streaks = Streaks(plum_line(), health)
    for _ in range(25):
        for lane, reason in enumerate([None, Reason.NO_READING, Reason.DEVICE_DOWN]):
            streaks.recorded(record(lane=lane, reason=reason))
    streaks.recorded(record(lane=1))
    assert Alarm.FAILSAFE_RUN in standing(health)
    streaks.recorded(record(lane=2))
    assert not standing(health)


@pytest.mark.parametrize(
    "told",
    [
        {"reason": Reason.BYPASS},
        {"reason": Reason.OVERFLOW},
        {"reason": Reason.EARLIER_RUN},
        {"reason": Reason.PLC_RESTARTED, "result": Result.UNKNOWN},
    ],
)
def test_what_is_no_failure_to_sort_makes_no_run(told):
    health = Health([], Wish.START, [])
    streaks = Streaks(plum_line(), health)
    for _ in range(100):
        streaks.recorded(record(**told))
    assert not standing(health)


@pytest.mark.parametrize("reason", [Reason.VERDICT_LATE, Reason.TOO_SLOW, Reason.CUT_SHORT])
def test_unknown_exits_make_a_run(reason):
    health = Health([], Wish.START, [])
    streaks = Streaks(plum_line(), health)
    for _ in range(20):
        streaks.recorded(record(reason=reason, result=Result.UNKNOWN))
    assert reason in standing(health)[Alarm.FAILSAFE_RUN]


def test_a_part_that_is_no_longer_restarted_says_so():
    rig = Rig()
    for why in "no sign of life", "its process ended", UNKILLABLE:
        rig.tell(events.PartChanged(rig.now, "camera", False, why))
    assert [each.detail for each in rig.of(AlarmRecord)] == ["no sign of life", UNKILLABLE]


def test_a_model_that_fails_is_named():
    rig = Rig()
    rig.deaf.add((1, "inference"))
    rig.feed(1)
    rig.run(500)
    job = rig.of(Infer)[0]
    rig.tell(events.Inferred(rig.now, job.item, job.job, None))
    (name,) = (use.name for use in PLAN.models if use.digest == job.model)
    assert [*rig.core.health.alarms] == [(Alarm.MODEL_FAILING, name)]


class Product:
    def __init__(self, percent=None):
        self.health, self.lot = Health([], Wish.START, []), 0
        self.share, self.luck = RejectShare(self.health), random.Random(1)
        self.plan = msgspec.structs.replace(PLAN, usual_rejects=percent)

    def until_change(self, share, most):
        """How many items it took for the alarm to come or go."""
        before, records = bool(self.health.alarms), [record(r, lot=self.lot) for r in (0, 1)]
        for count in range(1, most + 1):
            self.share.recorded(records[self.luck.random() < share], self.plan)
            if bool(self.health.alarms) != before:
                return count
        return None


@pytest.mark.parametrize("share", [0, 0.002, 0.04, 0.2, 0.5, 0.97, 1])
def test_chance_alone_raises_no_alarm_of_rejects(share):
    assert Product().until_change(share, 100_000) is None


@pytest.mark.parametrize(("usual", "then", "within"), [(0.2, 0.6, 120), (0.04, 0, 1300)])
def test_a_share_of_rejects_far_from_its_usual_warns_for_as_long_as_it_lasts(usual, then, within):
    product = Product()
    assert product.until_change(usual, 5000) is None
    assert product.until_change(then, within)
    assert "usually" in standing(product.health)[Alarm.REJECT_SHARE]
    assert product.until_change(then, 50_000) is None
    assert product.until_change(usual, 2000)


def test_a_new_lot_makes_a_far_share_the_usual():
    product = Product()
    product.until_change(0.1, 2000)
    product.lot = 1
    product.share.lot_began(0, 1)
    assert product.until_change(0.7, 100)
    product.share.lot_began(0, 0)
    assert standing(product.health)  # the end of one does not
    product.lot = 2
    product.share.lot_began(0, 2)
    assert not standing(product.health) and product.until_change(0.7, 5000) is None


def test_a_batch_of_rejects_for_teaching_does_not_count():
    product = Product()
    product.until_change(0.1, 2000)
    product.lot = 1
    assert product.until_change(1, 1000) is None


def test_a_stated_range_holds_from_the_first_item():
    product = Product((0.05, 0.2))
    assert product.until_change(1, 30)
    why = "100.0% of the last 25 items; usually 5.0% to 20.0%"
    assert standing(product.health) == {Alarm.REJECT_SHARE: why}


def test_the_core_counts_rejects_and_forgets_them_with_their_recipe():
    rig = Rig(msgspec.structs.replace(PLAN, usual_rejects=(0.0, 0.01)))
    for _ in range(21):
        tag = rig.feed(4, gap=200)
        rig.run(rig.core.line.commit_mm)
        rig.report(tag, 4)
    assert Alarm.REJECT_SHARE in standing(rig.core.health)
    rig.tell(events.LotChanged(rig.now, 5, ordinary=False))
    assert Alarm.REJECT_SHARE in standing(rig.core.health)
    rig.tell(events.RecipeChanged(rig.now, msgspec.structs.replace(PLAN, digest="other")))
    assert not standing(rig.core.health)


def test_a_checkpoint_holds_a_run_that_has_begun():
    rig = Rig()
    fail(rig, 19)
    rig.core = restore(rig.core.line, checkpoint(rig.core))
    fail(rig, 1)
    assert Alarm.FAILSAFE_RUN in standing(rig.core.health)
