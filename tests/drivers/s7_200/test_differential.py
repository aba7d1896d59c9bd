"""The shipped STL program against the Python PLC, a millisecond at a time."""

import functools
import re
from collections import Counter

import pytest

from sorter.core.errors import BadInputError
from sorter.core.reasons import Reason
from sorter.core.signals import PERMIT, Kind, Signal
from sorter.core.wire import STATUS_WORDS
from sorter.plc import registers as reg
from sorter.plc.geometry import Geometry
from sorter.plc.status import Status
from sorter_drivers.s7_200.build import build
from tests.drivers.s7_200.random_lines import random_station, run_in_lock_step
from tests.drivers.s7_200.twins import PythonTwin, StlTwin
from tests.lines import preset

SEEDS = range(18)


@functools.cache
def program(seed):
    return build(random_station(seed))


@functools.cache
def compared(seed, text=None):
    return run_in_lock_step(random_station(seed), seed, PythonTwin(), StlTwin(program(seed), text))


@pytest.mark.parametrize("seed", SEEDS)
def test_stl_and_python_give_the_same_outputs_status_and_reports(seed):
    assert compared(seed)["Born"] > 200


def test_those_lines_brought_about_every_kind_of_report():
    seen = sum(map(compared, SEEDS), Counter())
    reasons = {
        Reason.REGISTER_FULL, Reason.TOO_FAST, Reason.TOO_SLOW, Reason.NOT_CLEARED,
        Reason.CUT_SHORT, Reason.PLC_LATE, Reason.LOW_AIR, Reason.BELT_UNSTEADY, Reason.SLIPPED,
        Reason.UNCONFIRMED,
    }  # fmt: skip
    assert {"fired", "left", "passed", "too long", "Tail", "tag wrap", *reasons} <= set(seen)


# A block, a line of it by its symbols, and what that line's instruction is changed to.
FAULTS = {
    "a verdict is taken after the commit point": ("Command", "LD ItemOpen", "LD SM0.0"),
    "a verdict is taken for another tag": ("Command", "LDW<> ItemTag, VerdictTag", "LDN SM0.0"),
    "a command for another boot is taken": ("Track", "AW= CmdBoot, StatusBoot", "A SM0.0"),
    "verdicts count after a silence": ("Command", "LDN WasFresh", "LDN SM0.0"),
    "a chain holds though its first is refused": ("Command", "AN Taken", "AN SM0.0"),
    "geometry is taken on a full belt": ("Command", "A BeltEmpty", "A SM0.0"),
    "the count's wrap fires a blast early": ("Tick", "O DueHalf", "O SM0.0"),
    "the count's wrap holds a blast back": ("Tick", "A DueHalf", "AN SM0.0"),
    "the longest on-time is not enforced": ("Tick", "DECB Valve1Budget", "MOVB 1, AC0"),
    "the speed's advance has the wrong sign": ("Fire", "-D Advance, Due", "+D {}"),
    "low air withholds nothing": ("Measure", "O StateLowAir", "ON SM0.0"),
    "a roll-back repeats edges": ("Eye", "A Short", "AN SM0.0"),
    "dust is an item": ("Decide", "LDW>= LengthLow, GeoIgnore", "LD SM0.0"),
    "tags do not wrap": ("Born", "ANDW 16#03FF, NextTag", "MOVB 0, AC0"),
    "the queue is not sorted": ("Enqueue", "AW> AC0, +0", "AN SM0.0"),
    "the boot count stays at a restart": ("Forget", "ANDW 16#3FFF, StatusBoot", "ANDW 0, {1}"),
    "the heartbeat never runs out": ("Track", "AW> AC0, GeoHeartbeat", "AN SM0.0"),
    "the shutter never closes": ("Answer", "LD ShutterWanted", "LDN SM0.0"),
    "the tile is always in": ("Answer", "LD TileWanted", "LD SM0.0"),
    "a stale acknowledgement drops words": ("Acknowledge", "OW> AC0, StatusWaiting", "ON SM0.0"),
}


def broken(made, block_name, line, new):
    """The program with that one line changed; None if this one has no such line."""
    block = next(each for each in made.blocks if each.name == block_name)
    name, _, operands = map(re.escape, line.partition(" "))
    pattern = rf"^{name} +(?:(\S.*?) +// {operands}|({operands}))\r$"
    if not (found := re.search(pattern, block.text, re.MULTILINE)):
        return None
    written = found[1] or found[2]
    changed = new.replace("{}", written).replace("{1}", written.split()[-1])
    text = block.text[: found.start()] + changed + "\r" + block.text[found.end() :]
    return made.text.replace(block.text, text)


@pytest.mark.parametrize("fault", FAULTS)
def test_one_line_fault_in_the_stl_is_caught(fault):
    for seed in SEEDS:
        if text := broken(program(seed), *FAULTS[fault]):
            StlTwin(program(seed), text)  # it is a program that a CPU would take
            try:
                compared(seed, text)
            except (AssertionError, BadInputError):
                return
    pytest.fail("no line showed a difference")


@pytest.mark.parametrize("stl", [False, True])
@pytest.mark.parametrize(("back_ticks", "boot"), [(100, 1), (103, 2)])
def test_belt_that_runs_backwards_restarts_the_tracking(stl, back_ticks, boot):
    """Or the eye would ignore all that came before the belt was back where it turned."""
    station = preset("plums").station
    twin, eye = StlTwin(build(station)) if stl else PythonTwin(), Signal(Kind.EYE)
    twin.start(0, 0, keeps=False)
    geometry = Geometry.of(preset("plums").line).words()
    twin.tick(0, {}, (reg.GEOMETRY.address, len(geometry), geometry))
    twin.tick(0, {}, (reg.COMMAND.address, 4, [1, 1, 0, reg.APPLY_GEOMETRY | reg.PERMIT]))
    for count in [*range(200), *range(200, 199 - back_ticks, -1), 100, 100]:
        twin.tick(count, {})
    assert (PERMIT in twin.outputs()) == (boot == 1)
    for count in range(100, 190):
        twin.tick(count, {eye: 110 < count < 170})
    status = Status._make(twin.tick(190, {}, (reg.STATUS.address, STATUS_WORDS, None)))
    assert (status.boot, status.waiting) == (boot, 3 * (boot - 1))
