"""The physical line: belt, feeder, eyes, PLC, jets and devices, as one function of time."""

import math
import random
from bisect import bisect_left
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from sorter.core.agenda import Agenda
from sorter.core.signals import AIR, CUP, RUNNING, Kind, Signal, inputs
from sorter.core.units import MS, SECOND
from sorter.plc.requests import Request
from sorter.simulator.air import Air
from sorter.simulator.bins import Bins
from sorter.simulator.cabinet import Answer, Wires
from sorter.simulator.faults import OPTICS
from sorter.simulator.feeder import Body, Feeder
from sorter.simulator.instruments import Instrument
from sorter.simulator.motion import Motion
from sorter.simulator.scenario import Scenario
from sorter.simulator.tags import Tags
from sorter.simulator.troubles import Troubles

OPTICS_ITEMS = 80  # of each lane: for a camera to learn its belt, and as many to see it change
FEEDER_MM = 150.0  # upstream of the eye
GIVE_UP_NS = 60 * SECOND
KEPT_HISTORY = 64

Happening = tuple[int, Callable[..., None], tuple[Any, ...]]  # when, what, and its arguments

_trail = attrgetter("trail")


class World:
    """Worked out lazily, each event at its own exact time, so a late caller shifts no jet."""

    def __init__(self, scenario: Scenario, start_ns: int = 0) -> None:
        setup, faults, seed = scenario.setup, scenario.faults, scenario.seed
        station, line = self.station, self.line = setup.station, setup.line
        self.plan, self.faults, self.now = setup.plan, faults, start_ns
        self.motion = Motion(station.belt, faults, seed, start_ns)
        self.feeder = Feeder(station, faults, seed + 1)
        self.troubles = Troubles(faults, seed)
        self.air = Air(station, self.motion, self.troubles, self.between, faults, seed + 4)
        self.lanes: list[list[Body]] = [[] for _ in range(station.lanes)]
        self.end_mm = line.clear_mm + 2 * station.items.max_length_mm
        self.first_lead_mm = self.last_lead_mm = self.last_trail_mm = 0.0
        self.invited = False  # a mailbox gives no permit: its operator feeds while the PC sorts
        self.pc_eye: Callable[[int, int], object] | None = (
            None  # is told each edge ahead of its time
        )
        self.items, self._permitted_ns = scenario.items, start_ns  # to be fed in all
        self._give_up_ns = GIVE_UP_NS + int(line.settle_s() * SECOND)
        self._random = random.Random(seed + 2)
        self._events: Agenda[Happening] = Agenda()
        self._answered_ns, self._patience_ns = start_ns, 3 * line.cycle_ns
        if station.soft_plc:
            self._patience_ns = int(line.timing.tick_ms * MS)  # its stated jitter is no silence
        self._mailbox = station.plc.program == "mailbox"
        self._ignored = False  # a request, since the last one answered
        self._doomed_ns = 0  # if not 0, the PC is to die for this long when a valve next opens
        slip = 0.9 * station.belt.slip_percent / 100 * ("slip" in faults)
        self._ticks_per_mm = line.ticks_per_mm * (1 + slip)
        wires = Wires(
            station, line, start_ns, "counter-wrap" in faults,
            self._count, self._reaching, self._set, self.troubles, self.advance,
        )  # fmt: skip
        self.cabinet = scenario.cabinet(wires)
        self.bins = Bins(line, self.cabinet.sense)
        self._tags = Tags(line, self.motion)
        self._eyes = [Signal(Kind.EYE, lane) for lane in range(station.lanes)]
        length = (station.items.min_length_mm + station.items.max_length_mm) / 2
        self.instruments = {
            spec.name: Instrument(
                spec, station.stations[spec.station], self.motion, faults, hash((seed, number)),
                start_ns, length * ("camera-offset" in faults and spec.view is not None),
            )
            for number, spec in enumerate(setup.devices)
        }  # fmt: skip
        # When each went on and off, by the kind of the output that moves it, or by hand.
        self.covers: dict[str, list[tuple[int, bool]]] = {"shutter": [], "tile": []}
        for instrument in self.instruments.values():
            instrument.covers = self.covers
        self.instruments_on = [
            [each for each in self.instruments.values() if lane in each.spec.lanes]
            for lane in range(station.lanes)
        ]
        self._switches = [s for s in inputs(line) if s.kind in (Kind.AIR, Kind.BIN, Kind.RUNNING)]
        for signal in self._switches:
            self.cabinet.sense(start_ns, signal, 1)
        if station.belt.cup_pitch_mm:
            self._cup(0.0, station.belt.cup_pitch_mm)
        elif RUNNING in self._switches:
            self._drive(start_ns)
        self._plan_spell()
        for lane in range(station.lanes):
            self._plan_feed(lane, FEEDER_MM + self.feeder.gap(), math.inf)

    @property
    def permit(self) -> bool:
        return self.invited if self._mailbox else self.cabinet.permit

    @property
    def finished(self) -> bool:
        """All has been fed and is gone, and the PC has had time to hear of it."""
        return self.emptied and self.permit

    @property
    def emptied(self) -> bool:
        if self.feeder.fed < self.items or self.air.opened or self.pc_dead(self.now):
            return False
        return self.motion.at(self.now) > self.last_trail_mm + self.end_mm

    @property
    def stuck(self) -> bool:
        """The feeder has had no permit for so long that the run will not end."""
        return not self.permit and self.now - self._permitted_ns > self._give_up_ns

    def pc_dead(self, time_ns: int) -> bool:
        return self.troubles.struck("pc-killed", time_ns, time_ns)

    def advance(self, to_ns: int) -> None:
        events = self._events
        while events.next_at <= to_ns:
            time_ns, happen, arguments = events.pop()
            self._run(time_ns)
            happen(*arguments)
        self._run(to_ns)
        while self.bins.asked:
            self._level(*self.bins.asked.popleft())

    def exchange(self, arrived_ns: int, request: Request) -> Answer | None:
        self.advance(arrived_ns)
        troubles, answer = self.troubles, None
        deaf = troubles.spans and troubles.struck("link-drops", arrived_ns, arrived_ns)
        if not (deaf or (troubles.spans and self.pc_dead(arrived_ns))):
            answer = self.cabinet.exchange(arrived_ns, request)
        if answer and (self._ignored or self.now - self._answered_ns > self._patience_ns):
            troubles.spans["silence"].append((self._answered_ns, self.now))
        if answer:
            self._answered_ns = self.now
        self._ignored = answer is None
        return answer

    def swap(self, now: int, received: bytes) -> bytes:
        self.advance(now)
        return self.cabinet.swap(now, received)

    def strike(self, name: str, length_ns: int) -> None:
        """Begin a spell of trouble now."""
        if name == "pc-killed":
            self._doomed_ns = length_ns
            return
        if name in OPTICS:
            line, rate = self.line, self.station.items.rate_per_s
            pitch_mm = 1000 * self.station.belt.speed_m_s * line.lanes / rate
            dense = pitch_mm < line.max_length_mm + line.min_length_mm  # so it shows little belt
            items = OPTICS_ITEMS * line.lanes * (6 if dense else 1)
            length_ns = int(items / rate * SECOND)
            if self.feeder.fed < items:
                self._at(self.now + 100 * MS, self.strike, name, length_ns)
                return
        self.troubles.spans[name].append((self.now, self.now + length_ns))
        for after_ns, *level in self.bins.spell(name, length_ns):
            self._at(self.now + after_ns, self._level, *level)
        self._toggle(name, False)
        self._at(self.now + length_ns, self._toggle, name, True)

    def between(self, lane: int, low_mm: float, high_mm: float) -> list[Body]:
        """The bodies of a lane that reach into a stretch of belt."""
        bodies = self.lanes[lane]
        first = last = bisect_left(bodies, low_mm, key=_trail)
        while last < len(bodies) and bodies[last].lead <= high_mm:
            last += 1
        return bodies[first:last]

    def forget(self) -> list[Body]:
        """Drop what only a referee would need. Gives the bodies that have left the line."""
        past_mm, gone = self.motion.at(self.now) - self.end_mm, []
        for lane, bodies in enumerate(self.lanes):
            kept = bisect_left(bodies, past_mm, key=_trail)
            gone += bodies[:kept]
            self.lanes[lane] = bodies[kept:]  # a new list, as a device may be drawing from the old
        self._tags.forget(past_mm)
        del self.air.errors_mm[:]
        self.bins.forget(KEPT_HISTORY)
        for spans in self.troubles.spans.values():
            del spans[:-KEPT_HISTORY]
        for kind, moves in self.covers.items():
            self.covers[kind] = moves[-KEPT_HISTORY:] if len(moves) > 2 * KEPT_HISTORY else moves
        for instrument in self.instruments.values():
            instrument.dropped.clear()
        return gone

    def _run(self, to_ns: int) -> None:
        if to_ns > self.now:
            since_ns, self.now = self.now, to_ns
            self.cabinet.run(to_ns)
            if self.cabinet.tags_items and (tagging := self.cabinet.tagging()) != self._tags.noted:
                self._tags.note(tagging, since_ns, self.now)

    def _count(self, time_ns: int) -> int:
        return math.floor(self.motion.at(time_ns) * self._ticks_per_mm)

    def _reaching(self, count: int) -> int:
        return self.motion.reach(count / self._ticks_per_mm + 1e-6)

    def _at(self, time_ns: int, happen: Callable[..., None], *arguments: Any) -> None:
        self._events.add(time_ns, (time_ns, happen, arguments))

    def _plan_feed(self, lane: int, lead_mm: float, gap_mm: float) -> None:
        if pitch := self.station.belt.cup_pitch_mm:
            lead_mm = math.ceil(lead_mm / pitch) * pitch
        self._at(self.motion.reach(lead_mm - FEEDER_MM), self._feed, lane, lead_mm, gap_mm)

    def _feed(self, lane: int, lead_mm: float, gap_before: float) -> None:
        gap = self.feeder.gap()
        if permit := self.permit:
            self._permitted_ns = self.now
        if self.feeder.by_hand[lane]:
            gap = self.feeder.hand_gap()
        elif self.feeder.fed >= self.items or not (permit and self.feeder.switched_on):
            self._plan_feed(lane, lead_mm + gap, math.inf)
            return
        body = self.feeder.place(lane, lead_mm, gap_before)
        if self.lanes[lane]:
            forerunner = self.lanes[lane][-1]
            body.nearest_mm = lead_mm - forerunner.trail
            forerunner.nearest_mm = min(forerunner.nearest_mm, body.nearest_mm)
        self.lanes[lane].append(body)
        if self.cabinet.tags_items:
            self._tags.expect(body)
        self.first_lead_mm, self.last_lead_mm = self.first_lead_mm or lead_mm, lead_mm
        self.last_trail_mm = max(self.last_trail_mm, body.trail)
        self._shade(self._eyes[lane], 0.0, self.feeder.shadows(body, gap))
        if second_mm := self.line.plant.second_eye_mm:
            second_mm += body.slid_mm
            self._shade(Signal(Kind.SECOND_EYE, lane), second_mm, self.feeder.shadows(body, gap))
        for instrument in self.instruments_on[lane]:
            if instrument.triggered and not instrument.by_plc:
                instrument.expect(body)
        self._plan_feed(lane, body.trail + body.slid_mm + gap, gap)

    def _shade(self, signal: Signal, offset_mm: float, shadows: list[tuple[float, float]]) -> None:
        for lead, trail in shadows:
            for at_mm, change in (lead, 1), (trail, -1):
                for time_ns in self.motion.crossings(at_mm + offset_mm):
                    self.cabinet.sense(time_ns, signal, change)
                    if self.pc_eye:
                        self.pc_eye(time_ns, change)
                    change = -change

    def _cup(self, at_mm: float, pitch_mm: float) -> None:
        self._shade(CUP, at_mm, [(pitch_mm / 4, pitch_mm * 3 / 4)])
        self._at(self.motion.reach(at_mm + pitch_mm), self._cup, at_mm + pitch_mm, pitch_mm)

    def _drive(self, from_ns: int) -> None:
        """The running input drops as the belt begins to brake, and returns as it sets off."""
        until_ns, changes = self.motion.drive_changes(from_ns)
        for time_ns, change in changes:
            self.cabinet.sense(time_ns, RUNNING, change)
        self._at(until_ns, self._drive, until_ns)

    def _plan_spell(self) -> None:
        if spell := self.troubles.next_spell(self.now):
            name, start_ns, length_ns = spell
            self._at(start_ns, self._strike, name, length_ns)

    def _strike(self, name: str, length_ns: int) -> None:
        if self.feeder.fed >= self.items or self.troubles.on_cue:
            return
        if self.permit:
            self.strike(name, length_ns)
        else:  # so that a line that is slow to come back is still fed
            self._at(self.now + 3 * SECOND, self._strike, name, length_ns)

    def _toggle(self, name: str, well: bool) -> None:
        if name in ("plc-stop", "power-cycle"):
            self.cabinet.switch(self.now, well, power=name == "power-cycle")
        if name == "low-air" and AIR in self._switches:
            self.cabinet.sense(self.now, AIR, 1 if well else -1)
        if well:
            self._plan_spell()

    def _level(self, exit_: int, full: bool) -> None:
        self.bins.set(self.now, exit_, full)

    def _set(self, time_ns: int, signal: Signal, on: bool) -> None:
        if signal.kind is Kind.VALVE:
            (self._open if on else self._shut)(time_ns, signal)
        elif signal.kind in self.covers:
            self.covers[signal.kind].append((time_ns, on))
        elif signal.kind is Kind.TRIGGER and on:
            for instrument in self.instruments_on[signal.lane]:
                if instrument.by_plc:
                    instrument.trigger(time_ns)

    def _open(self, time_ns: int, valve: Signal) -> None:
        self.air.opened[valve] = time_ns
        if length_ns := self._doomed_ns:
            self._doomed_ns = 0
            self.troubles.spans["pc-killed"].append((time_ns + 1, time_ns + length_ns))
            self._at(time_ns + length_ns, self._plan_spell)

    def _shut(self, time_ns: int, valve: Signal) -> None:
        opened_ns = self.air.opened[valve]
        if self.air.shut(time_ns, valve) and valve.exit in self.line.plant.chute_eyes:
            since_ns = time_ns if self.line.jets[valve.exit - 1].pulse_percent else opened_ns
            first, last = self.line.plant.confirm_ms
            flown_ms = first + (last - first) * self._random.uniform(0.3, 0.6)
            seen_ns = max(since_ns + int(flown_ms * MS), time_ns)
            eye = Signal(Kind.CHUTE_EYE, valve.lane, valve.exit)
            self.cabinet.sense(seen_ns, eye, 1)
            self.cabinet.sense(seen_ns + int(3 * self.line.timing.tick_ms * MS), eye, -1)
