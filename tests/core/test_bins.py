"""A full bin's items take their overflow exit, and the feeder stops only with no way round."""

import pytest
from msgspec.structs import replace

from sorter.core.alarms import Alarm
from sorter.core.commands import SetOutputs
from sorter.core.events import RecipeChanged
from sorter.core.reasons import Reason
from sorter.core.record import AlarmRecord
from tests.core.rig import WIDE_AIR, Rig
from tests.lines import preset


def plan(**overflows):
    """The grades first to fourth have the exits 1 to 4."""
    own = preset("plums").plan
    grades = tuple(replace(each, overflow=overflows.get(each.name)) for each in own.grades)
    return replace(own, grades=grades)


def fill(rig, *exits, for_mm=10):
    rig.full_bins = sum(1 << number for number in exits)
    rig.run(for_mm)


def standing(rig):
    alarms = rig.core.health.alarms
    return tuple(
        {subject for alarm, subject in alarms if alarm is kind}
        for kind in (Alarm.BIN_FULL, Alarm.BIN_OVERFLOWING)
    )


def sent(rig, *wanted, **spacing):
    before = len(rig.sent())
    for exit_ in wanted:
        rig.feed(exit_, **spacing)
    rig.run(1600)
    return [exit_ for tags, exit_ in rig.sent()[before:] for _ in tags]


def test_items_overflow_with_their_grade_while_the_bin_is_full_and_the_feeder_goes_on():
    rig = Rig(plan(first=3))
    fill(rig, 1)
    assert sent(rig, 1, 2, 3) == [3, 2, 3]
    first, third = rig.report(0, 3), rig.report(2, 3)
    assert (first.grade, first.rule, first.reason) == ("first", "defects", Reason.OVERFLOW)
    assert (first.ordered, first.exit, third.reason) == ("bin-3", "bin-3", None)
    assert rig.core.health.alarms == {(Alarm.BIN_OVERFLOWING, "bin-1"): "its items go to bin-3"}
    assert all(each.permit for each in rig.of(SetOutputs))
    fill(rig, for_mm=1000)
    assert (sent(rig, 1), rig.core.health.alarms) == ([1], {})


@pytest.mark.parametrize(
    ("overflows", "full", "stops", "warns", "exit_"),
    [
        ({}, [1], {"bin-1"}, set(), 1),
        ({"first": 2}, [1, 2], {"bin-1", "bin-2"}, set(), 1),
        ({"first": 2, "second": 3}, [1, 2], {"bin-1", "bin-2"}, set(), 1),
        ({"first": 2, "second": 3}, [2], set(), {"bin-2"}, 1),
        ({"first": 3, "second": 3}, [1, 2], set(), {"bin-1", "bin-2"}, 3),
        ({"first": 2}, [1, 4], {"bin-4"}, {"bin-1"}, 2),
        ({"first": 2}, [0, 1], {"end"}, {"bin-1"}, 2),
    ],
)
def test_feeder_stops_only_for_a_bin_with_no_way_round(overflows, full, stops, warns, exit_):
    rig = Rig(plan(**overflows))
    fill(rig, *full)
    assert standing(rig) == (stops, warns)
    assert rig.of(SetOutputs)[-1] == SetOutputs(permit=not stops, lamp=True)
    assert sent(rig, 1) == [exit_]


def test_one_grade_without_an_overflow_stops_the_feeder_for_a_shared_bin_and_a_spare_only_warns():
    own = plan(first=3)
    rig = Rig(replace(own, grades=(own.grades[0], replace(own.grades[1], exit=1), *own.grades[2:])))
    fill(rig, 2)
    assert standing(rig) == (set(), {"bin-2"})
    fill(rig, 1, 2)
    assert standing(rig) == ({"bin-1"}, {"bin-2"})
    assert sent(rig, 1, 2) == [3, 1]


def test_alarm_follows_the_new_recipe_and_an_item_keeps_the_overflow_of_its_own():
    rig = Rig(plan(first=3))
    fill(rig, 1)
    rig.feed(1)
    rig.tell(RecipeChanged(rig.now, plan()))
    assert standing(rig) == ({"bin-1"}, set())
    rig.feed(1)
    rig.tell(RecipeChanged(rig.now, plan(first=2)))
    assert rig.core.health.alarms == {(Alarm.BIN_OVERFLOWING, "bin-1"): "its items go to bin-2"}
    assert sent(rig, 1) == [3, 1, 2]


def test_neighbours_are_crowded_or_not_by_the_exit_really_ordered():
    rig = Rig(plan(first=3), **WIDE_AIR)
    assert sent(rig, 1, 3, gap=5) == []
    fill(rig, 1)
    assert sent(rig, 1, 3, gap=5) == [3, 3]
    assert sent(rig, 1, 2, gap=5) == []
    crowded = rig.report(4, 0)
    assert (crowded.grade, crowded.ordered, crowded.reason) == ("first", "end", Reason.CROWDED)


def test_a_failsafe_jet_can_be_an_overflow_and_the_belt_end_must_then_be_ordered():
    rig = Rig(plan(first=4, second=0), failsafe_exit=4)
    fill(rig, 1, 2)
    assert sent(rig, 1, 2) == [0]
    assert [rig.report(*end).reason for end in ((0, 4), (1, 0))] == [Reason.OVERFLOW] * 2
    fill(rig, 4, for_mm=1000)
    assert standing(rig) == ({"bin-4"}, set())


def test_a_chattering_switch_is_one_alarm_that_ends_a_second_after_its_last_flicker():
    rig = Rig(plan(first=3))
    for _ in range(20):
        fill(rig, 1)
        fill(rig, for_mm=300)
    rig.run(690)
    assert [each.active for each in rig.of(AlarmRecord)] == [True]
    rig.run(10)
    assert [each.active for each in rig.of(AlarmRecord)] == [True, False]


def test_the_permit_stays_off_as_one_full_bin_gives_way_to_another():
    rig = Rig()
    fill(rig, 1)
    fill(rig, for_mm=990)
    rig.commands.clear()
    fill(rig, 2)
    assert (standing(rig), rig.of(SetOutputs)) == (({"bin-2"}, set()), [])
