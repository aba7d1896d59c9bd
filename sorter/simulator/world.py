"""The physical line: belt, feeder, eyes, PLC, jets and devices, as one function of time."""

import math
import random
from bisect import bisect_left
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from sorter.config.link_timing import reply_ns
from sorter.core.agenda import Agenda
from sorter.core.line import TAGS
from sorter.core.units import MS, SECOND
from sorter.daemon.setup import Setup
from sorter.plc.eye import NEVER
from sorter.plc.machine import Plc
from sorter.simulator.faults import spell_until
from sorter.simulator.feeder import Body, Feeder
from sorter.simulator.instruments import Instrument
from sorter.simulator.motion import Motion

FEEDER_MM = 150.0  # upstream of the eye
PLC_TICK_NS = MS + 40  # its crystal runs 40 ppm slow
DROP_EVERY_NS = 12 * SECOND
LONGEST_DROP_NS = 1500 * MS
GIVE_UP_NS = 60 * SECOND

Happening = tuple[int, Callable[..., None], tuple[Any, ...]]  # when, what, and its arguments

_trail = attrgetter("trail")


class World:
    """Worked out lazily, each event at its own exact time, so a late caller shifts no jet."""

    def __init__(
        self, setup: Setup, items: int, faults: frozenset[str], seed: int, start_ns: int = 0
    ) -> None:
        station = self.station = setup.station
        self.faults, self.now = faults, start_ns
        self.motion = Motion(station.belt, faults, seed, start_ns)
        self.feeder = Feeder(station, faults, seed + 1)
        self.plc = Plc(self._pulse)
        self.lanes: list[list[Body]] = [[] for _ in range(station.lanes)]
        self.end_mm = setup.line.clear_mm + 2 * station.items.max_length_mm
        self.first_lead_mm = self.last_lead_mm = self.last_trail_mm = 0.0
        self._permitted_ns = start_ns
        self.silences: list[tuple[int, int]] = []  # spells in which the PLC answered nothing
        self.crashes: list[int] = []
        self._items, self._start_ns, self._seed = items, start_ns, seed
        self._random = random.Random(seed + 2)
        self._events: Agenda[Happening] = Agenda()
        self._ignored = False  # a request, since the last one answered
        self._answered_ns, self._patience_ns = start_ns, 3 * setup.line.cycle_ns
        slip = 0.9 * station.belt.slip_percent / 100 * ("slip" in faults)
        self._ticks_per_mm = station.belt.ticks_per_mm * (1 + slip)
        wraps = "counter-wrap" in faults
        self._first_count = 2**32 - round(4000 * self._ticks_per_mm) if wraps else 1234
        self._first_ms = 2**16 - 3000 if wraps else 0
        self._due: tuple[int, int] = (NEVER, NEVER)  # a count that the PLC waits for, and its tick
        self._blocking = [0] * station.lanes
        self._untagged: list[list[Body]] = [[] for _ in range(station.lanes)]
        self._tags = [0] * station.lanes
        self._open: dict[tuple[int, int], tuple[int, int]] = {}  # by lane and exit: from, until
        self._tick_ns = start_ns
        length = (station.items.min_length_mm + station.items.max_length_mm) / 2
        self._jet_error_mm = length * ("jet-offset" in faults)
        self.instruments = {
            spec.name: Instrument(
                spec, station.stations[spec.station], self.motion, faults, hash((seed, number)),
                start_ns, length * ("camera-offset" in faults and spec.view is not None),
            )
            for number, spec in enumerate(setup.devices)
        }  # fmt: skip
        self._triggered = [each for each in self.instruments.values() if each.spec.triggered]
        for lane in range(station.lanes):
            self._plan_feed(lane, FEEDER_MM + self.feeder.gap(), math.inf)

    @property
    def finished(self) -> bool:
        done = self.feeder.fed == self._items
        return done and self.motion.at(self.now) > self.last_trail_mm + self.end_mm

    @property
    def stuck(self) -> bool:
        """The feeder has had no permit for so long that the run will not end."""
        return self.now - self._permitted_ns > GIVE_UP_NS

    def advance(self, to_ns: int) -> None:
        events, plc = self._events, self.plc
        while True:
            if plc.due_count != self._due[0]:
                self._due = plc.due_count, self._tick_reaching(plc.due_count)
            tick = min(self._due[1], plc.due_ms - self._first_ms)
            tick = max(tick, -((self._start_ns - self.now) // PLC_TICK_NS))
            tick_ns = self._start_ns + tick * PLC_TICK_NS
            if events.next_at <= min(tick_ns, to_ns):
                self.now, happen, arguments = events.pop()
                happen(*arguments)
            elif tick_ns <= to_ns:
                self._step(tick)
                self.now = tick_ns + 1
            else:
                break
        self.now = max(self.now, to_ns)

    def exchange(
        self, arrived_ns: int, address: int, count: int, values: list[int] | None
    ) -> tuple[list[int] | None, int] | None:
        """A Modbus request: the registers (None if refused) and when they are back, or no reply."""
        self.advance(arrived_ns)
        elapsed = self.now - self._start_ns
        drops = "link-drops" in self.faults
        if drops and spell_until(self._seed, elapsed, DROP_EVERY_NS, LONGEST_DROP_NS):
            self._ignored = True
            return None
        if self._ignored or self.now - self._answered_ns > self._patience_ns:
            self.silences.append((self._answered_ns, self.now))
        self._answered_ns, self._ignored = self.now, False
        self._step(elapsed // PLC_TICK_NS)
        if values is None:
            words = self.plc.read(address, count)
        else:
            words = [] if self.plc.write(address, values) else None
        if self.plc.permit:
            self._permitted_ns = self.now
        return words, arrived_ns + reply_ns(self.station.plc, values is not None, count)

    def between(self, lane: int, low_mm: float, high_mm: float) -> list[Body]:
        """The bodies of a lane that reach into a stretch of belt."""
        bodies = self.lanes[lane]
        first = last = bisect_left(bodies, low_mm, key=_trail)
        while last < len(bodies) and bodies[last].lead <= high_mm:
            last += 1
        return bodies[first:last]

    def _count(self, time_ns: int) -> int:
        return self._first_count + math.floor(self.motion.at(time_ns) * self._ticks_per_mm)

    def _tick_reaching(self, count: int) -> int:
        if count >= NEVER:
            return NEVER
        reached_ns = self.motion.reach((count - self._first_count) / self._ticks_per_mm + 1e-6)
        return -((self._start_ns - reached_ns) // PLC_TICK_NS)

    def _step(self, tick: int) -> None:
        self._tick_ns = self._start_ns + tick * PLC_TICK_NS
        self.plc.step(self._first_ms + tick, self._count(self._tick_ns))
        if self.plc.next_tags != self._tags:
            self._note_tags()

    def _note_tags(self) -> None:
        """A new tag is for whatever last entered that lane's eye."""
        for lane, tag in enumerate(self.plc.next_tags):
            if tag != self._tags[lane]:
                self._tags[lane] = tag
                for body in self._untagged[lane]:
                    body.tag = (tag - 1) % TAGS
                self._untagged[lane].clear()

    def _at(self, time_ns: int, happen: Callable[..., None], *arguments: Any) -> None:
        self._events.add(time_ns, (time_ns, happen, arguments))

    def _plan_feed(self, lane: int, lead_mm: float, gap_mm: float) -> None:
        self._at(self.motion.reach(lead_mm - FEEDER_MM), self._feed, lane, lead_mm, gap_mm)

    def _feed(self, lane: int, lead_mm: float, gap_before: float) -> None:
        if self.feeder.fed == self._items:
            return
        gap = self.feeder.gap()
        if not self.plc.permit:
            self._plan_feed(lane, lead_mm + gap, math.inf)
            return
        body = self.feeder.place(lane, lead_mm, gap_before)
        if self.lanes[lane]:
            forerunner = self.lanes[lane][-1]
            body.nearest_mm = lead_mm - forerunner.trail
            forerunner.nearest_mm = min(forerunner.nearest_mm, body.nearest_mm)
        self.lanes[lane].append(body)
        self.first_lead_mm, self.last_lead_mm = self.first_lead_mm or lead_mm, lead_mm
        self.last_trail_mm = max(self.last_trail_mm, body.trail)
        for index, (start, end) in enumerate(self._shadows(body, gap)):
            for at_mm, change in ((start, 1), (end, -1)):
                for number, time_ns in enumerate(self.motion.crossings(at_mm)):
                    entering = body if (index, number, change) == (0, 0, 1) else None
                    self._at(time_ns, self._edge, lane, -change if number % 2 else change, entering)
        for instrument in self._triggered:
            if lane in instrument.spec.lanes:
                instrument.expect(body)
        self._plan_feed(lane, body.trail + gap, gap)

    def _shadows(self, body: Body, gap_after: float) -> list[tuple[float, float]]:
        """Where the eye reads as blocked."""
        if "eye-bounce" not in self.faults:
            return list(body.pieces)
        eye, draw = self.station.eye, self._random.random
        flicker = min(eye.tolerance_mm, eye.merge_gap_mm) * 0.9
        shadows = []
        for lead, trail in body.pieces:
            early, late = lead - flicker * draw(), trail + flicker * draw()
            shadows += [(early, (early + lead) / 2), (lead, trail), ((trail + late) / 2, late)]
        if gap_after > 6 * eye.merge_gap_mm + eye.ignore_below_mm and draw() < 0.05:
            dust = body.trail + gap_after / 2
            shadows.append((dust, dust + eye.ignore_below_mm / 3))
        return shadows

    def _edge(self, lane: int, change: int, entering: Body | None) -> None:
        self._blocking[lane] += change
        self.plc.eye(lane, self._blocking[lane] > 0, self._count(self.now))
        self._note_tags()
        if entering:
            self._untagged[lane].append(entering)

    def _pulse(self, lane: int, exit_: int, duration_ms: int) -> None:
        valve, shut_ns = (lane, exit_), self._tick_ns + duration_ms * MS
        if duration_ms or valve in self._open:
            self._open[valve] = self._open.get(valve, (self._tick_ns,))[0], shut_ns
            self._at(max(shut_ns, self.now), self._shut, valve, shut_ns)

    def _shut(self, valve: tuple[int, int], shut_ns: int) -> None:
        if valve not in self._open or self._open[valve][1] != shut_ns:
            return
        opened_ns, _ = self._open.pop(valve)
        lane, exit_ = valve
        jet = self.station.exits[exit_ - 1]
        ends = [self.motion.at(time_ns + jet.lead_ms * MS) for time_ns in (opened_ns, shut_ns)]
        low = min(ends) - jet.offset_mm - jet.width_mm / 2
        high = max(ends) - jet.offset_mm + jet.width_mm / 2
        for body in self.between(lane, low, high):
            body.cut_short |= shut_ns - opened_ns >= (jet.max_on_ms - 1) * MS
            if body.aimed_at_by is None and _hits(body, low, high):
                body.aimed_at_by = exit_
        low, high = low - self._jet_error_mm, high - self._jet_error_mm
        for body in self.between(lane, low, high):
            if body.blown_by is None:
                body.clipped_by = exit_
                body.blown_by = exit_ if _hits(body, low, high) else None


def _hits(body: Body, low_mm: float, high_mm: float) -> bool:
    return low_mm <= (body.lead + body.trail) / 2 <= high_mm
