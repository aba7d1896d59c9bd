"""The PLC's jets: takes a committed item to its blast, and says what came of it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from sorter.core.line import ARMING_MS
from sorter.plc.geometry import Geometry
from sorter.plc.registers import Notice


class Stage(Enum):
    OPEN = auto()  # to a verdict
    COMMITTED = auto()
    ARMED = auto()
    BLOWING = auto()


@dataclass(slots=True, eq=False)
class Slot:
    lane: int
    tag: int
    lead: int
    trail: int
    too_long: bool
    exit: int
    stage: Stage = Stage.OPEN
    off: int | None = None  # the count that ends a blast which follows the item's length
    limit_ms: int = 0  # when the valve's longest on-time runs out
    doubt: Notice | None = None  # once done: why the blast cannot be relied on


@dataclass(slots=True)
class Valve:
    """Close neighbours' blasts can overlap, and then the valve stays open through both."""

    holder: Slot  # the last to open it, and the only one that may shut it
    since_ms: int
    until_ms: int


class Jets:
    def __init__(self, geometry: Geometry, pulse: Callable[[int, int, int], None]) -> None:
        self.speed = 0.0  # ticks per ms
        self.too_fast = self.too_slow = False
        self._geometry, self._pulse = geometry, pulse
        self._valves: dict[tuple[int, int], Valve] = {}

    def advance(self, slot: Slot, now_ms: int, top: int) -> int | None:
        """The count at which to call again, or None when the item can be reported."""
        if slot.stage is Stage.ARMED:
            return self._fire(slot, now_ms)
        if slot.stage is not Stage.BLOWING:
            return self._aim(slot, top)
        valve = self._valves[slot.lane, slot.exit]
        if valve.holder is slot:
            valve.until_ms = min(valve.until_ms, now_ms)
            self._pulse(slot.lane, slot.exit, 0)
        self._conclude(slot, now_ms)
        return None

    def _aim(self, slot: Slot, top: int) -> int:
        """Centre the air on the item, or come back nearer the jet while the speed may change."""
        valve = self._geometry.valves[slot.exit - 1]
        speed = max(self.speed, self._geometry.slowest / 200, 1e-3)
        timed = speed * valve.pulse
        # No longer than half the longest on-time allows, so that it reaches the item's centre.
        following = min((slot.trail - slot.lead) * valve.percent / 100, speed * valve.max_on / 2)
        # Half a millisecond more, which is the mean wait for the next tick.
        early = speed * (valve.lead + 0.5) + max(timed, following) / 2
        on = round((slot.lead + slot.trail) / 2 + valve.offset - early)
        left, near = on - top, speed * ARMING_MS
        if left > near + 2:
            slot.stage = Stage.COMMITTED
            return on - int(max(left / 4, near / 2))
        slot.stage = Stage.ARMED
        slot.off = on + round(following) if following > timed else None
        return on

    def _fire(self, slot: Slot, now_ms: int) -> int | None:
        if self.too_fast:
            slot.doubt = Notice.TOO_FAST
            return None
        settings, key = self._geometry.valves[slot.exit - 1], (slot.lane, slot.exit)
        before = self._valves.get(key)
        since_ms = before.since_ms if before and before.until_ms >= now_ms else now_ms
        slot.limit_ms = since_ms + settings.max_on
        wanted_ms = now_ms + settings.pulse if slot.off is None else slot.limit_ms
        valve = self._valves[key] = Valve(slot, since_ms, min(wanted_ms, slot.limit_ms))
        self._pulse(slot.lane, slot.exit, valve.until_ms - now_ms)
        if slot.off is None:
            self._conclude(slot, wanted_ms)
        slot.stage = Stage.BLOWING
        return slot.off

    def _conclude(self, slot: Slot, end_ms: int) -> None:
        if slot.too_long:
            slot.doubt = Notice.NOT_CLEARED
        elif self.too_slow:
            slot.doubt = Notice.TOO_SLOW
        elif end_ms > slot.limit_ms:
            slot.doubt = Notice.CUT_SHORT
