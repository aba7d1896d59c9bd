"""A model that may do without one of its sensors."""

import msgspec
import pytest

from sorter.core import events
from sorter.core.commands import Infer
from sorter.core.controller import Controller
from sorter.core.modes import Mode
from sorter.core.readings import Window
from sorter.core.reasons import Reason
from tests.core.rig import Rig
from tests.lines import plum_line, preset

replace = msgspec.structs.replace
BOTH = ("camera", "nir")


def fused(*optional):
    plan = preset("plums").plan
    use = replace(plan.models[0], stations=BOTH, views=BOTH)
    return replace(plan, models=(use,), rules=plan.rules[:1], optional=optional)


def outcome(rig):
    tag = rig.feed(2)
    rig.run(1700)
    return rig.report(tag, rig.sent()[0][1] if rig.sent() else 0)


def test_item_is_judged_without_a_dead_sensor_and_its_record_says_so():
    rig = Rig(fused("nir"))
    rig.tell(events.PartChanged(rig.now, "nir", False))
    record = outcome(rig)
    assert (record.exit, record.lacking) == ("bin-2", {"nir": Reason.DEVICE_DOWN})
    assert [job.slots for job in rig.of(Infer)] == [(("camera", 1),)]
    assert list(record.readings) == ["camera"]


def test_hung_sensor_is_given_up_before_the_deadline():
    rig = Rig(fused("nir"))
    rig.deaf.add((1, "nir"))
    record = outcome(rig)
    assert (record.exit, record.lacking) == ("bin-2", {"nir": Reason.NO_READING})


def test_sound_sensors_are_both_heard():
    rig = Rig(fused(*BOTH))
    assert outcome(rig).lacking == {}
    assert [len(job.slots) for job in rig.of(Infer)] == [2]


@pytest.mark.parametrize(("optional", "dead"), [((), ["nir"]), (["camera"], ["nir"]), (BOTH, BOTH)])
def test_item_takes_the_fail_safe_exit_unless_the_recipe_allows_the_loss(optional, dead):
    rig = Rig(fused(*optional))
    for part in dead:
        rig.tell(events.PartChanged(rig.now, part, False))
    record = outcome(rig)
    assert (record.exit, record.reason) == ("end", Reason.DEVICE_DOWN)
    assert not rig.of(Infer)


@pytest.mark.parametrize("then", [Reason.TWO_OBJECTS, Reason.NO_READING])
def test_camera_that_sees_two_objects_is_not_taken_for_dead(then):
    rig = Rig(fused("camera"))
    rig.deaf.add((1, "camera"))
    tag, answered = rig.feed(2), 0
    for _ in range(170):
        rig.run(10)
        for window in [w for w in rig.of(Window) if w.station == "camera"][answered:]:
            answered += 1
            reason = then if window.attempt == 2 else Reason.TWO_OBJECTS
            rig.tell(events.ReadingDone(rig.now, 1, "camera", window.attempt, None, reason))
    assert not rig.sent()
    assert rig.report(tag, 0).reason is Reason.TWO_OBJECTS


@pytest.mark.parametrize(
    ("optional", "dead", "mode"),
    [(BOTH, ["nir"], Mode.DEGRADED), ((), ["nir"], Mode.WARMING_UP), (BOTH, BOTH, Mode.WARMING_UP)],
)
def test_line_starts_without_a_sensor_only_if_it_can_sort_without_it(optional, dead, mode):
    core = Controller(plum_line(), fused(*optional))
    core.handle(events.LinkChanged(0, True))
    for part in sorted(core.health.down):
        assert core.health.mode is Mode.WARMING_UP
        core.handle(events.PartChanged(0, part, part not in dead))
    assert core.health.mode is mode
