"""Seeded lines that keep to no limit: any wiring, a wild belt, and a careless PC."""

import random
from collections import Counter, deque

from sorter.config.geometry import line_of
from sorter.config.station import Exit, Failsafe, Plant
from sorter.core import signals
from sorter.core.events import Born
from sorter.core.signals import Kind
from sorter.core.wire import MAX_REGISTERS, STATUS_WORDS
from sorter.plc import registers as reg
from sorter.plc.entries import parse
from sorter.plc.geometry import Geometry
from sorter.plc.status import Status
from tests.lines import preset

MILLISECONDS = 9000
READ = reg.STATUS.address, MAX_REGISTERS, None


def random_station(seed):
    draw, plums = random.Random(seed), preset("plums").station

    def changed(table, **keys):
        return table.model_copy(update=keys)

    counting = ("quadrature", "quadrature", "cups", "fixed", "quadrature", "pulses")[seed % 6]
    lanes = draw.choice((1, 1, 2))
    exits = [
        Exit(
            name=f"bin-{n}",
            offset_mm=draw.uniform(330, 600) - 150 * (seed == 4),  # too soon after the commit
            lead_ms=draw.randint(2, 9),
            pulse_ms=draw.randint(2, 14), pulse_percent=draw.choice((0, 0, 60, 100)),
            max_on_ms=draw.choice((15, 30, 100)),
        )
        for n in range(1, draw.choice((2, 3, 4, 4, 8 // lanes)) + 1)
    ]  # fmt: skip
    some = [each.name for each in exits if draw.random() < 0.3]
    plant = Plant(
        air_switch=draw.random() < 0.6,
        bin_switches=["end", *some][draw.randint(0, 1) :][:2],
        confirming_eyes=some[: 3 - lanes],
        confirm_ms=[20, 30],
        second_eye_mm=draw.choice((None, None, 120.0)),
        shutter=seed % 3 == 0,
        tile=seed % 4 < 2,
    )
    belt = changed(
        plums.belt, counting=counting, speed_m_s=2.0, max_speed_m_s=2.1,
        min_speed_m_s=0.3 if seed % 6 not in (2, 3) else 1.9, max_acceleration_m_s2=20.0,
        ticks_per_mm=None if counting in ("cups", "fixed") else draw.choice((2.0, 7.3)),
        cup_pitch_mm=30.0 if counting == "cups" else None,
    )  # fmt: skip
    plc = changed(
        plums.plc, cpu=draw.choice(("226", "ST60")[lanes - 1 :]), commit_mm=250.0, heartbeat_ms=200,
        slots=draw.choice((32, 64, 64)), time_factor=0.2,
    )  # fmt: skip
    camera = changed(plums.cameras[0], trigger=draw.choice(("eye", "plc")), offset_mm=120.0)
    return changed(
        plums, lanes=lanes, exits=exits, plant=plant, belt=belt, plc=plc, cameras=[camera],
        items=changed(plums.items, min_length_mm=8.0, max_length_mm=14.0),
        failsafe=Failsafe(exit=draw.choice(("end", "end", "bin-1"))),
    )  # fmt: skip


class Surroundings:
    """The belt and every input, a millisecond at a time."""

    def __init__(self, line, seed):
        self._line, self._random = line, random.Random(seed)
        self._at_mm, self._speed, self._spell = 0.0, 2.0, 1500
        self._levels = {}
        self._inputs = signals.inputs(line)
        self._shadows = [self._strip() for _ in range(line.lanes)]

    def _strip(self):
        """Whether each half millimetre of the belt casts a shadow."""
        draw, strip = self._random, [False] * 400
        while len(strip) < 7 * MILLISECONDS:
            mm = draw.choices((draw.uniform(7, 12), 1, 45, 400), (200, 6, 3, 0.15))[0]
            gap = draw.choices((draw.uniform(5, 8), 2, 60, 700), (200, 6, 6, 0.3))[0]
            strip += [True] * int(2 * mm) + [False] * int(2 * gap)
        return strip

    def restarted(self):
        self._ms = 0

    def tick(self):
        draw, line = self._random, self._line
        self._ms += 1
        self._spell -= 1
        if not self._spell:
            odd = self._speed == 2.0 and draw.random() < (0.7 if line.min_speed < 1000 else 0.25)
            self._speed = draw.choice((0.0, -0.1, 0.2, 0.6, 2.9)) if odd else 2.0
            self._spell = draw.randint(40, 200) if odd else draw.randint(200, 1200)
        self._at_mm += self._speed
        levels = {signal: self._level(signal) for signal in self._inputs}
        changes = {s: level for s, level in levels.items() if level != self._levels.get(s)}
        self._levels = levels
        return int(self._at_mm * line.ticks_per_mm), changes

    def _level(self, signal):
        chance, was = self._random.random(), self._levels.get(signal, True)
        if signal.kind in (Kind.EYE, Kind.SECOND_EYE):
            back_mm = (signal.kind is Kind.SECOND_EYE) * (120 + self._at_mm // 700 % 5 * 3 - 6)
            return self._shadows[signal.lane][max(int(2 * (self._at_mm - back_mm)), 0)]
        if signal.kind is Kind.CUP:
            return self._at_mm % 30 > 15 and self._ms > 30  # both count from the first cup
        if signal.kind is Kind.RUNNING:
            return self._speed > 1
        if signal.kind is Kind.CHUTE_EYE:
            return chance < 0.06
        return was != (chance < (0.0005 if was else 0.01))


class Careless:
    """A PC that sends verdicts late, twice, chained, for no item, and for another boot."""

    def __init__(self, line, seed):
        self._line, self._random = line, random.Random(seed)
        self._geometry = Geometry.of(line).words()
        self._requests, self._later = deque(), []
        self._ms = self._sequence = self._silent_until = 0

    def request(self):
        self._ms += 1
        if self._random.random() < 0.0004:
            self._silent_until = self._ms + 400
        if self._ms < self._silent_until or self._ms % 3:
            return None
        return self._requests.popleft() if self._requests else READ

    def forget(self):
        self._requests.clear()

    def heard(self, status, entries):
        draw, line = self._random, self._line
        for entry in entries:
            if isinstance(entry, Born):
                for delay in draw.choices((0, 60, 110, 125, 300), (12, 3, 2, 2, 1), k=2):
                    self._later.append((self._ms + delay, entry.lane, entry.tag))
        due = [each for each in self._later if each[0] <= self._ms][:40]
        self._later = [each for each in self._later if each not in due]
        words = []
        for _, lane, tag in due:
            lane += draw.random() < 0.01
            words += [reg.word(reg.VerdictKind.LANE, 0, lane)] * (line.lanes > 1 or lane > 0)
            exit_ = draw.randint(0, len(line.jets) + (draw.random() < 0.1))
            tag = (tag + line.slots * (draw.random() < 0.03)) % 1024
            words.append(reg.word(draw.random() < 0.2, exit_, tag))
        control = reg.PERMIT * (draw.random() < 0.95) | reg.LAMP * (draw.random() < 0.1)
        control |= reg.SHUTTER * (self._ms % 700 < 500) | reg.TILE * (self._ms % 310 < 200)
        # Also with an item on the belt, where it must be refused.
        just_born = any(isinstance(entry, Born) for entry in entries) and not status.version & 8
        if not status.version & 1 or (just_born and draw.random() < 0.02):
            self._requests.append((reg.GEOMETRY.address, len(self._geometry), self._geometry))
            control |= reg.APPLY_GEOMETRY
        self._sequence = self._sequence % 65535 + (draw.random() > 0.02) or 1
        read = (status.position + status.waiting + 900 * (draw.random() < 0.01)) & reg.WORD
        values = [status.boot + (draw.random() < 0.02), self._sequence, read, control | len(words)]
        self._requests.append((reg.COMMAND.address, len(values) + len(words), values + words))


def run_in_lock_step(station, seed, python, stl):
    """Fails at the first difference. Gives a count of each kind of thing that was reported."""
    line, draw = line_of(station), random.Random(seed)
    world, pc, seen = Surroundings(line, seed), Careless(line, seed), Counter()
    encoder = station.belt.ticks_per_mm is not None
    restarts = {0: False, **({draw.randint(3000, 7000): draw.random() < 0.7} if seed % 2 else {})}
    count = offset = 0
    for ms in range(MILLISECONDS + 5000 * (seed == 0)):
        if ms in restarts:
            # Near the wraps of the count's 32 bits, and of the clock's 16 and 30.
            offset = draw.choice((2**31, 2**32, 2**15)) - count - 3000
            world.restarted()
            clock = (2**30 - 64 * draw.randint(10, 40)) * encoder
            for twin in (python, stl):
                twin.start(count + offset, clock, keeps=restarts[ms])
            pc.forget()
            started = ms
        count, changes = world.tick()
        request = pc.request()
        replies = [twin.tick(count + offset, changes, request) for twin in (python, stl)]
        if ms - started > 40:
            assert python.outputs() == stl.outputs(), f"outputs at {ms} ms"
        if request is READ:
            if all(Status._make(words[:STATUS_WORDS]).overflow for words in replies):
                break  # which of one millisecond's entries is dropped may differ
            status, entries = _compared(line, ms, replies)
            pc.heard(status, entries)
            seen.update(_kind(entry) for entry in entries)
            seen["tag wrap"] += any(isinstance(e, Born) and e.tag == 1023 for e in entries)
    return seen


def _compared(line, ms, replies):
    """Entries of one millisecond may come in another order, and so straddle a read's end."""
    told = []
    for words in replies:
        status = Status._make(words[:STATUS_WORDS])
        status = status._replace(count_high=status.count_high % 2 ** (reg.COUNT_BITS - 16))
        status = status._replace(answered=0)
        if not status.version & 1:  # with no geometry, a count has no meaning
            status = status._replace(count_high=0, count_low=0)
        stream = words[STATUS_WORDS : STATUS_WORDS + status.waiting]
        told.append((status, parse(stream, line.lanes, len(line.jets), float)[0]))
    assert told[0][0] == told[1][0], f"status at {ms} ms"
    if told[0][0].waiting <= reg.STREAM_WINDOW:
        assert Counter(told[0][1]) == Counter(told[1][1]), f"entries at {ms} ms"
    return told[0]


def _kind(entry):
    if hasattr(entry, "exit"):
        return entry.reason or ("left" if entry.confirmed else "fired" if entry.exit else "passed")
    return "too long" if getattr(entry, "too_long", False) else type(entry).__name__
