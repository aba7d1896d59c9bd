"""The test pulse and the inputs' levels, of the STL program and of the Python PLC."""

import functools
import random

import pytest

from sorter.config.geometry import line_of
from sorter.config.station import Plant
from sorter.core import signals
from sorter.core.signals import Kind, Signal
from sorter.core.wire import STATUS_WORDS
from sorter.plc import registers as reg
from sorter.plc.geometry import Geometry
from sorter.plc.registers import Notice, PulseResult, split
from sorter_drivers.s7_200.build import build
from tests.drivers.s7_200.twins import PythonTwin, StlTwin
from tests.lines import preset

EYE = Signal(Kind.EYE)
TIMED, FOLLOWING = 1, 2  # exits
MAX_ON_MS = 40


@functools.cache
def made():
    plums = preset("plums").station
    exits = [
        each.model_copy(update={"max_on_ms": MAX_ON_MS, "pulse_percent": 60 * (n == FOLLOWING)})
        for n, each in enumerate(plums.exits, 1)
    ]
    names = [each.name for each in exits]
    plant = Plant(
        air_switch=True, bin_switches=names, confirming_eyes=names[2:], confirm_ms=[60, 72]
    )
    plc = plums.plc.model_copy(update={"cpu": "ST60", "slots": 32})
    items = plums.items.model_copy(update={"rate_per_s": 4.0})
    station = plums.model_copy(
        update={"exits": exits, "plant": plant, "plc": plc, "lanes": 4, "items": items}
    )
    return line_of(station), build(station)


class Desk:
    def __init__(self, stl):
        self.line, program = made()
        self.twin = StlTwin(program) if stl else PythonTwin()
        self.count = self.sequence = 0
        self.open_ms = {}
        self.twin.start(0, 0, keeps=False)
        self.tick({signals.AIR: True})
        self.write(reg.GEOMETRY, Geometry.of(self.line).words())
        self.command(reg.APPLY_GEOMETRY)
        self.run(3)

    def tick(self, changes=(), request=None):
        reply = self.twin.tick(self.count, dict(changes), request)
        for signal in self.twin.outputs():
            if signal.kind is Kind.VALVE:
                key = signal.lane, signal.exit
                self.open_ms[key] = self.open_ms.get(key, 0) + 1
        return reply

    def run(self, ms, ticks=0):
        for _ in range(ms):
            self.count += ticks
            self.tick()

    def write(self, block, values):
        self.tick((), (block.address, len(values), values))

    def command(self, control, *verdicts):
        self.sequence += 1
        self.write(reg.COMMAND, [1, self.sequence, 0, control | len(verdicts), *verdicts])

    def watched(self):
        return self.tick((), (reg.WATCH.address, reg.WATCH_WORDS, None))

    def pulse(self, lane=0, exit_=TIMED, ms=10, boot=1, after=None):
        after = self.watched()[0] if after is None else after
        self.write(reg.PULSE, [boot, after, 16 * lane + exit_, ms, 1])
        return self.watched()[1]


@pytest.fixture(params=["python", "stl"])
def desk(request):
    return Desk(request.param == "stl")


@pytest.mark.parametrize(("lane", "exit_", "ms"), [(0, TIMED, 1), (3, FOLLOWING, 9), (2, 4, 40)])
def test_pulse_opens_just_that_valve_for_just_that_long(desk, lane, exit_, ms):
    assert desk.pulse(lane, exit_, ms) == PulseResult.DONE
    desk.run(60)
    assert desk.open_ms == {(lane, exit_): ms}


def test_repeated_write_pulses_once(desk):
    for _ in range(3):
        desk.pulse(after=0)
        desk.run(20)
    assert desk.open_ms == {(0, TIMED): 10} and desk.watched()[0] == 1


def test_request_from_before_a_restart_is_ignored(desk):
    desk.pulse()
    desk.run(20)
    desk.twin.start(0, 0)
    desk.run(3)
    assert desk.pulse(boot=1, after=0) == PulseResult.NONE
    assert desk.open_ms == {(0, TIMED): 10}


@pytest.mark.parametrize(
    "asked",
    [{"ms": ms} for ms in (MAX_ON_MS + 1, 0, 261, 0x8005)]
    + [{"exit_": 0}, {"exit_": 5}, {"lane": 4}],
    ids=str,
)
def test_pulse_that_is_too_long_or_for_no_valve_is_refused(desk, asked):
    assert desk.pulse(**asked) == PulseResult.UNFIT and not desk.open_ms


def test_pulses_in_a_row_cannot_hold_a_valve_open(desk):
    desk.pulse(ms=MAX_ON_MS)
    desk.run(30)
    assert desk.pulse(ms=MAX_ON_MS) == PulseResult.UNFIT
    desk.run(60)
    assert desk.open_ms == {(0, TIMED): MAX_ON_MS}


def test_pulse_is_refused_while_a_pc_permits_the_feeder_and_leaves_it_the_permit(desk):
    desk.command(reg.PERMIT)
    desk.run(40)
    assert desk.pulse() == PulseResult.PERMIT_ON and not desk.open_ms
    assert signals.PERMIT in desk.twin.outputs()
    desk.run(desk.line.heartbeat_ms)
    assert desk.pulse() == PulseResult.DONE


def test_pulse_is_refused_until_the_last_item_is_gone(desk):
    desk.tick({EYE: True})
    desk.run(20, 3)
    assert desk.pulse() == PulseResult.NOT_EMPTY
    desk.tick({EYE: False})
    desk.run(100, 3)
    assert desk.pulse() == PulseResult.NOT_EMPTY and not desk.open_ms


def test_pulse_leaves_no_doubt_on_the_next_blast_of_its_valve(desk):
    desk.pulse(exit_=FOLLOWING)
    desk.run(40, 3)
    desk.tick({EYE: True})
    desk.run(20, 3)
    desk.tick({EYE: False})
    desk.run(10, 3)
    desk.command(0)
    desk.command(0, reg.word(0, FOLLOWING, 0))
    desk.run(round(desk.line.clear_mm * desk.line.ticks_per_mm / 3), 3)
    stream = desk.tick((), (reg.STATUS.address, STATUS_WORDS + 6, None))[STATUS_WORDS:]
    assert split(stream[1])[1] == Notice.BORN
    assert split(stream[5]) == (reg.StreamKind.FIRED, FOLLOWING, 0)


def test_levels_follow_the_wiring_list(desk):
    wired, draw = signals.inputs(desk.line), random.Random(0)
    assert len(wired) > 16
    for _ in range(12):
        levels = {signal: draw.random() < 0.5 for signal in wired}
        desk.tick(levels)
        desk.run(2)
        low, high, *rest = desk.watched()[2:]
        assert high << 16 | low == sum(on << n for n, on in enumerate(levels.values()))
        assert not any(rest)
