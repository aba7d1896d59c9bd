"""Renews dark and white references between items, pausing the feeder if no gap will do."""

from collections.abc import Callable, Generator

from sorter.core.alarms import Alarm
from sorter.core.commands import Command, Shade, Shutter, TakeReference
from sorter.core.events import ReferenceState, ReferenceTaken
from sorter.core.health import Health
from sorter.core.line import Line
from sorter.core.modes import Wish
from sorter.core.units import MS, SECOND, HostNs, Mm

GAP_PATIENCE_NS = 30 * SECOND
EMPTY_WITHIN_NS = 30 * SECOND
FEEDER_MM = 300.0  # that items may still come from, once the permit has dropped
FEEDER_NS = SECOND // 2
ANSWER_WITHIN_NS = 3 * SECOND
RETRY_NS = 5 * SECOND
LONGEST_RETRY_NS = 120 * SECOND
ON_PRODUCT = "an item came by while it was taken"

Script = Generator[None, HostNs, HostNs]


class Renewal:
    def __init__(
        self,
        line: Line,
        health: Health,
        leading_mm: Callable[[Mm], Mm | None],
        speed: Callable[[], float],
        out: list[Command],
    ) -> None:
        """`leading_mm` tells how far past the eye the foremost item is that has yet to clear a
        place, and `speed` the belt's in mm/ns.
        """
        self.states: dict[str, ReferenceState] = {}
        self.refused: dict[str, str] = {}  # by device, in the last renewal
        self._line, self._health, self._out = line, health, out
        self._leading_mm, self._speed = leading_mm, speed
        reaches = [
            (s.offset_mm, s.extent_mm / 2 + line.reading_error_mm(s.offset_mm))
            for s in line.stations
            if s.kind != "camera"
        ]
        self._first_mm = min((at - reach for at, reach in reaches), default=0.0)
        self._last_mm = max((at + reach for at, reach in reaches), default=0.0)
        self._script: Script | None = None
        self._asked = False
        self._awaited: list[str] = []
        self._retry_ns = self._failures = 0

    @property
    def busy(self) -> bool:
        return self._script is not None

    def changed(self, event: ReferenceState) -> None:
        self.states[event.device] = event
        self._health.referenced.add(event.device)
        self._warn(event.now)

    def forget(self, now: HostNs, device: str) -> None:
        """One that is down must not keep the feeder from the others. It reports as it returns."""
        if self.states.pop(device, None):
            for alarm in (Alarm.NO_REFERENCE, Alarm.REFERENCE_DUE):
                self._health.set(now, alarm, False, device)

    def taken(self, event: ReferenceTaken) -> None:
        if event.device in self._awaited:
            self._awaited.remove(event.device)
        if event.why:
            self.refused.setdefault(event.device, event.why)

    def begin(self, now: HostNs, shades: tuple[Shade, ...], asked: bool = True) -> None:
        """Where there is no shutter or tile to move, the operator has put one in place."""
        if not self.busy:
            self.refused, self._asked = {}, asked
            self._script = self._renew(now, shades)
            next(self._script)

    def advance(self, now: HostNs) -> None:
        health = self._health
        linked = health.situation.linked and (Alarm.LINK_LOST, "") not in health.alarms
        # On a stopped line hands may be inside, so nothing moves unless it is asked to.
        wish = health.situation.wish
        stopped = health.situation.shutting_down or wish in (Wish.STOP, Wish.CLEAN)
        allowed = not stopped or (self._asked and (wish is Wish.STOP or self._by_hand))
        if self._script and not (allowed and (linked or self._by_hand)):
            # A PLC that hears nothing holds its outputs until the heartbeat runs out.
            self.refused = dict.fromkeys(self.states, "the link was lost, or the line stopped")
            self._finish(now, self._line.heartbeat_ms * MS)
        elif self._script:
            try:
                self._script.send(now)
            except StopIteration:
                self._finish(now)
        elif linked and now >= self._retry_ns and not stopped:
            due = {shade for state in self._up() for shade in state.due if self._can(state, shade)}
            if due and health.situation.warm:
                # A dark costs little while the line waits for a white anyway.
                due |= {"dark"} if all(self._can(state, "dark") for state in self._up()) else set()
                self.begin(now, tuple(sorted(due)), asked=False)

    @property
    def _by_hand(self) -> bool:
        return not (self._line.plant.shutter or self._line.plant.tile)

    def _up(self) -> list[ReferenceState]:
        return [state for name, state in self.states.items() if name not in self._health.down]

    def _can(self, state: ReferenceState, shade: Shade) -> bool:
        plant = self._line.plant
        return plant.tile if shade == "white" else plant.shutter or state.has_shutter

    def _renew(self, now: HostNs, shades: tuple[Shade, ...]) -> Script:
        line, health, asked = self._line, self._health, self._asked
        now = yield
        move_ns = line.verdict_ns + line.plant.move_ms * MS
        take_ns = max((state.takes_ns for state in self._up()), default=0)
        wait_ns = max((state.wait_ns for state in self._up()), default=0)
        # An item that is not yet known is at most this far past the eye.
        unknown_mm = line.longest_mm() + line.merge_gap_mm + line.travel_mm(line.verdict_ns)
        lasts_ns = len(shades) * (move_ns + take_ns + wait_ns + 3 * line.cycle_ns) + move_ns
        pause = asked or unknown_mm + line.travel_mm(lasts_ns) > self._first_mm
        began = occupied = now
        while True:
            pause = pause or now - began > GAP_PATIENCE_NS
            if pause and not health.situation.referencing:
                health.situation.referencing, occupied = True, now
                health.review(now)
            if self._leading_mm(self._last_mm) is not None:
                occupied = now
            elif not pause or self._run_empty(now - occupied):
                break
            if now - began > EMPTY_WITHIN_NS + GAP_PATIENCE_NS * (not asked):
                self.refused = dict.fromkeys(self.states, "the belt did not run empty")
                return now
            now = yield
        for shade in shades:
            takers = [state.device for state in self._up() if asked or self._can(state, shade)]
            down = sorted(health.referenced & health.down) if asked else []
            self.refused |= dict.fromkeys(down, "the device is down")
            self._cover(now, shade)
            start = now + move_ns
            while now < start + take_ns + wait_ns:
                now = yield
                leading_mm = self._leading_mm(self._last_mm)
                if leading_mm is not None and leading_mm + line.travel_mm(move_ns) > self._first_mm:
                    self.refused |= dict.fromkeys(takers, ON_PRODUCT)
                    return now
            self._out += [TakeReference(name, shade, start, start + take_ns) for name in takers]
            self._awaited += takers
        self._cover(now, None)
        until = now + move_ns
        while now < until or (self._awaited and now < until + ANSWER_WITHIN_NS):
            now = yield
        self.refused |= dict.fromkeys(self._awaited, "the device did not answer")
        return now

    def _run_empty(self, empty_ns: int) -> bool:
        speed = self._speed()
        moving = speed * SECOND >= self._line.min_speed / 2
        return empty_ns >= FEEDER_NS and (not moving or speed * empty_ns >= FEEDER_MM)

    def _cover(self, now: HostNs, shade: Shade | None, held_ns: int = 0) -> None:
        health, plant = self._health, self._line.plant
        if shade != health.cover:
            for state in self._up():
                if state.has_shutter and "dark" in (shade, health.cover):
                    self._out.append(Shutter(state.device, shade == "dark"))
            clear_ns = now + held_ns + self._line.verdict_ns + plant.move_ms * MS
            health.set_cover(now, shade, clear_ns)

    def _finish(self, now: HostNs, held_ns: int = 0) -> None:
        self._cover(now, None, held_ns)
        self._script, self._awaited, self._health.situation.referencing = None, [], False
        self._failures = (self._failures + 1) * bool(self.refused)
        self._retry_ns = now + min(RETRY_NS * self._failures**2, LONGEST_RETRY_NS)
        self._warn(now)
        self._health.review(now)

    def _warn(self, now: HostNs) -> None:
        for name, state in self.states.items():
            refused = self.refused.get(name, "")
            why = f"{state.problem}; a new one was refused: {refused}" if refused else state.problem
            self._health.restate(now, Alarm.NO_REFERENCE, name, state.problem and why)
            by_hand = " and ".join(shade for shade in state.due if not self._can(state, shade))
            due = "" if state.problem or not state.due else refused or by_hand
            self._health.restate(now, Alarm.REFERENCE_DUE, name, due or state.warning)
