"""The PLC's jets: places a committed item's blast, works the valve, and says what came of it."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf

from sorter.core.agenda import Agenda
from sorter.core.signals import Kind, Signal
from sorter.plc.eye import NEVER
from sorter.plc.geometry import Geometry, travelled
from sorter.plc.registers import Notice, StreamKind

TRIGGER_MS = 2
CHUTE_EDGES = 8  # that are remembered for each confirming eye

Pulse = Callable[[Signal, int], None]
Report = Callable[[int, int, int, int], None]  # lane, kind, detail, tag


@dataclass(slots=True, eq=False)
class Slot:
    lane: int
    tag: int
    lead: int
    centre: int
    length: int
    too_long: bool
    exit: int
    unseen: bool  # by a second eye that should see it
    open: bool = True  # to a verdict


@dataclass(slots=True)
class Valve:
    """Close neighbours' blasts can overlap, and then the valve stays open through both."""

    signal: Signal
    until_ms: int = -1
    limit_ms: int = -1  # when its longest on-time runs out
    # For blasts that end by position: how many are under way, and what befell any of them.
    holders: int = 0
    withheld: Notice | None = None
    aired: bool = False
    cut: bool = False


class Jets:
    def __init__(self, geometry: Geometry, pulse: Pulse, report: Report) -> None:
        self.speed = 0  # ticks in `SPEED_MS`
        self.due_count = inf  # for `step`
        self.due_ms = NEVER  # for `report`
        self.withheld: Notice | None = None  # why no valve may open now
        self.too_slow = False
        self._geometry, self._pulse, self._report = geometry, pulse, report
        self._advance = 0  # ticks by which everything queued is done early, at this speed
        self._queue: Agenda[Callable[[int], None]] = Agenda()
        self._valves = {
            (lane, exit_): Valve(Signal(Kind.VALVE, lane, exit_))
            for lane in range(geometry.lanes)
            for exit_ in range(1, geometry.jets + 1)
        }
        self._unreported: deque[tuple[int, Slot, Notice | None]] = deque()
        self._chutes: dict[tuple[int, int], deque[int]] = defaultdict(
            lambda: deque(maxlen=CHUTE_EDGES)
        )

    @property
    def idle(self) -> bool:
        return self._queue.next_at == inf and not self._unreported

    def set_speed(self, speed: int) -> None:
        self.speed, self._advance = speed, travelled(speed, self._geometry.advance)
        self.due_count = self._queue.next_at - self._advance

    def step(self, now_ms: int, count: int) -> None:
        while self.due_count <= count:
            self._queue.pop()(now_ms)
            self.due_count = self._queue.next_at - self._advance

    def shut_all(self) -> None:
        for valve in self._valves.values():
            self._pulse(valve.signal, 0)

    def test(self, lane: int, exit_: int, ms: int, now_ms: int) -> bool:
        """Only a valve that has rested, so that tests in a row cannot hold it open."""
        valve = self._valves.get((lane, exit_))
        if not (valve and 0 < ms <= self._geometry.valves[exit_ - 1].max_on):
            return False
        if rested := valve.until_ms < now_ms:
            valve.until_ms = valve.limit_ms = now_ms + ms
            self._pulse(valve.signal, ms)
        return rested

    def queue_trigger(self, slot: Slot, count: int) -> None:
        at = slot.lead + self._geometry.trigger + self._advance
        signal = Signal(Kind.TRIGGER, slot.lane)
        if self._in_time(at, count):
            self._plan(at, lambda _: self._pulse(signal, TRIGGER_MS))

    def queue_blast(self, slot: Slot, count: int) -> None:
        """Centre the air on the item."""
        jet, length = self._geometry.valves[slot.exit - 1], 0
        if self._geometry.following >> slot.exit & 1:
            # No longer than half the longest on-time allows, so that it reaches the item's centre.
            wanted = min(slot.length * jet.share >> 8, travelled(self.speed, 4 * jet.max_on))
            length = max(wanted, jet.pulse)
        at = slot.centre + jet.offset - travelled(self.speed, jet.extra) - length // 2
        if not self._in_time(at, count):
            self._report(slot.lane, StreamKind.NOTICE, Notice.TOO_LATE, slot.tag)
        elif length:
            self._plan(at, partial(self._hold, slot))
            self._plan(at + length, partial(self._release, slot))
        else:
            self._plan(at, partial(self._fire, slot))

    def chute_blocked(self, lane: int, exit_: int, now_ms: int) -> None:
        self._chutes[lane, exit_].append(now_ms)

    def report(self, now_ms: int) -> None:
        """In the order of the blasts: one that waits for its confirming eye holds up the rest."""
        while self.due_ms <= now_ms:
            fired_ms, slot, doubt = self._unreported.popleft()
            kind = StreamKind.NOTICE if doubt else StreamKind.FIRED
            if self._needs_confirming(slot, doubt):
                first, last = self._geometry.confirm_from, self._geometry.confirm_until
                edges = self._chutes[slot.lane, slot.exit]
                seen = any(first <= edge - fired_ms <= last for edge in edges)
                kind = StreamKind.CONFIRMED if seen else StreamKind.UNCONFIRMED
            self._report(slot.lane, kind, doubt or slot.exit, slot.tag)
            self.due_ms = self._report_ms() if self._unreported else NEVER

    def _plan(self, at: int, work: Callable[[int], None]) -> None:
        self._queue.add(at, work)
        self.due_count = self._queue.next_at - self._advance

    def _report_ms(self) -> int:
        fired_ms, slot, doubt = self._unreported[0]
        return fired_ms + (self._geometry.confirm_until + 1) * self._needs_confirming(slot, doubt)

    def _needs_confirming(self, slot: Slot, doubt: Notice | None) -> bool:
        return not doubt and self._geometry.chutes >> slot.exit & 1 == 1

    def _in_time(self, at: int, count: int) -> bool:
        return at - self._advance - count >= self._geometry.margin

    def _open(self, slot: Slot, now_ms: int, wanted_ms: int) -> bool:
        """Whether the valve's longest on-time leaves less than was wanted."""
        valve = self._valves[slot.lane, slot.exit]
        if valve.until_ms < now_ms:
            valve.limit_ms = now_ms + self._geometry.valves[slot.exit - 1].max_on
        valve.until_ms = min(now_ms + wanted_ms, valve.limit_ms)
        self._pulse(valve.signal, valve.until_ms - now_ms)
        return now_ms + wanted_ms > valve.limit_ms

    def _fire(self, slot: Slot, now_ms: int) -> None:
        pulse_ms = self._geometry.valves[slot.exit - 1].pulse
        cut = not self.withheld and self._open(slot, now_ms, pulse_ms)
        self._conclude(slot, now_ms, self.withheld, cut)

    def _hold(self, slot: Slot, now_ms: int) -> None:
        valve = self._valves[slot.lane, slot.exit]
        valve.holders += 1
        if self.withheld:
            valve.withheld = min(self.withheld, valve.withheld or self.withheld)
        else:
            valve.cut |= valve.aired and now_ms >= valve.limit_ms
            valve.aired = True
            self._open(slot, now_ms, self._geometry.valves[slot.exit - 1].max_on)

    def _release(self, slot: Slot, now_ms: int) -> None:
        valve = self._valves[slot.lane, slot.exit]
        # Where one of two overlapping blasts was withheld, neither item's fate is sure.
        cut = valve.aired and (valve.cut or now_ms >= valve.limit_ms or bool(valve.withheld))
        self._conclude(slot, now_ms, None if valve.aired else valve.withheld, cut)
        valve.holders -= 1
        if not valve.holders:
            valve.until_ms = min(valve.until_ms, now_ms)
            valve.withheld, valve.aired, valve.cut = None, False, False
            self._pulse(valve.signal, 0)

    def _conclude(self, slot: Slot, now_ms: int, withheld: Notice | None, cut: bool) -> None:
        doubt = (
            withheld
            or (Notice.TOO_SLOW if self.too_slow else None)
            or (Notice.CUT_SHORT if cut else None)
            or (Notice.NOT_CLEARED if slot.too_long else None)
        )
        self._unreported.append((now_ms, slot, doubt))
        self.due_ms = self._report_ms()
