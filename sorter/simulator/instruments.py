"""When each simulated device takes its readings, when they arrive, and what was under it."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator

from msgspec import Struct

from sorter.config.camera import Camera
from sorter.config.spectrometer import Spectrometer
from sorter.core.units import MS, SECOND, DeviceNs, unwrap
from sorter.devices.device import DeviceSpec
from sorter.devices.opening import driver_of
from sorter.simulator.bus import device_clock
from sorter.simulator.faults import chance, spell_until
from sorter.simulator.feeder import Body
from sorter.simulator.motion import Motion

SEQUENCE_BITS = 16
STALL_EVERY_NS = 15 * SECOND
LONGEST_STALL_NS = 600 * MS


class Exposure(Struct, frozen=True, gc=False):
    turn: int
    start_ns: int
    arrival_ns: int
    copies: int  # that arrive: 0 if it is lost
    late: bool


class Instrument:
    def __init__(
        self,
        spec: DeviceSpec,
        sensor: Camera | Spectrometer,
        motion: Motion,
        faults: frozenset[str],
        key: int,
        start_ns: int,
        misplaced_mm: float,
    ) -> None:
        self.spec, self._motion, self.key = spec, motion, key
        self.offset_mm = sensor.offset_mm + misplaced_mm
        self.extent_mm = sensor.extent_mm
        self.triggered = spec.triggered
        self.by_plc = isinstance(sensor, Camera) and sensor.trigger == "plc"
        self.drift = (chance(key, 1) - 0.5) * 100e-6
        clocked = "no-clocks" not in faults and getattr(driver_of(spec), "clocked", True)
        self.clock_offset_ns = int(chance(key, 2) * 1e13) if clocked else None
        self.covers: dict[str, list[tuple[int, bool]]] = {}  # the world's
        self.dropped: set[int] = set()  # in real time: turns for which the driver had no room
        self.held_up: list[tuple[int, int]] = []  # when a busy PC kept its readings waiting
        self._triggers = array("q")
        self._first_ns = start_ns + int(chance(key, 3) * spec.period_ns)
        self._period_ns = int(spec.period_ns * (1 - self.drift))
        self._first_sequence = -50 if "counter-wrap" in faults else 0
        self._loses, self._repeats = "lost-readings" in faults, "extra-readings" in faults
        self._stalls = "late-readings" in faults

    def set_up(self, spec: DeviceSpec) -> None:
        """As its driver has, which need not be as the station file says."""
        self.spec, self.triggered = spec, spec.triggered

    def clock_ns(self, time_ns: int) -> DeviceNs | None:
        return device_clock(time_ns, self.drift, self.clock_offset_ns)

    def sequence(self, turn: int) -> int:
        return (turn + self._first_sequence) % (1 << SEQUENCE_BITS)

    def turn_of(self, sequence: int, near_ns: int) -> int:
        return unwrap(sequence - self._first_sequence, self.turn_at(near_ns), SEQUENCE_BITS)

    def turn_at(self, time_ns: int) -> int:
        """The first exposure that starts at or after a time."""
        if self.triggered:
            return bisect_left(self._triggers, time_ns)
        return -((self._first_ns - time_ns) // self._period_ns) if time_ns > self._first_ns else 0

    def start_ns(self, turn: int) -> int | None:
        if self.triggered:
            return self._triggers[turn] if 0 <= turn < len(self._triggers) else None
        return self._first_ns + turn * self._period_ns

    def exposure(self, turn: int) -> Exposure | None:
        if (start := self.start_ns(turn)) is None:
            return None
        spec, copies, late = self.spec, 1, 0
        luck = chance(self.key, turn, 4)
        arrival = start + spec.exposure_ns + spec.delay_ns + int(0.4 * luck * spec.tolerance_ns)
        if self._loses and luck < 0.01:
            copies = 0
        elif self._repeats and luck > 0.99:
            copies = 2
        if self._stalls:
            late = spell_until(self.key, arrival, STALL_EVERY_NS, LONGEST_STALL_NS)
        return Exposure(turn, start, late or arrival, copies, late != 0)

    def exposures(self, from_ns: int) -> Iterator[Exposure]:
        turn = self.turn_at(from_ns)
        while exposure := self.exposure(turn):
            yield exposure
            turn += 1

    def expect(self, body: Body) -> None:
        """A triggered camera's own eye will see this item."""
        if self.spec.trigger == "software":
            return
        at_mm = body.lead + self.offset_mm + self.spec.trigger_mm
        body.unseen |= not self.trigger(self._motion.reach(at_mm))
        if self._repeats and chance(self.key, body.number, 5) < 0.02:
            self.trigger(self._motion.reach(at_mm + body.trail - body.lead))

    def under(self, time_ns: int) -> float:
        """The belt coordinate that is under the middle of the device."""
        return self._motion.at(time_ns) - self.offset_mm

    def middle(self, turn: int) -> float:
        """The belt coordinate in the middle of a frame, halfway through its exposure."""
        return self.under((self.start_ns(turn) or 0) + self.spec.exposure_ns // 2)

    def spot(self, start_ns: int) -> tuple[float, float]:
        """The stretch of belt that one spectrum takes in."""
        first, last = self.under(start_ns), self.under(start_ns + self.spec.exposure_ns)
        half = self.extent_mm / 2
        return (first - half, last + half) if first < last else (last - half, first + half)

    def turns_on(self, body: Body) -> list[int]:
        """Those that show all of an item, or nothing but the item."""
        low, high = body.lead + self.extent_mm / 2, body.trail - self.extent_mm / 2
        first, last = (self._motion.reach(mm + self.offset_mm) for mm in sorted((low, high)))
        return list(range(self.turn_at(first), self.turn_at(last - self.spec.exposure_ns)))

    def spoiled(self, body: Body) -> bool:
        """Whether any reading taken as the item passed was lost, late or beyond timing."""
        spec, no_clock = self.spec, self.clock_offset_ns is None
        if not (self._loses or self._stalls or self.dropped or no_clock):
            return False
        reach = self.extent_mm / 2 * bool(spec.view)
        start_ns = self._motion.reach(body.lead + self.offset_mm - reach)
        end_ns = self._motion.reach(body.trail + self.offset_mm + reach)
        # With no clock, a reading is also spoiled by one that arrives out of step just before it.
        start_ns -= spec.period_ns * no_clock
        too_close_ns = (spec.period_ns + spec.tolerance_ns) * (no_clock and spec.triggered)
        before_ns = 0
        for exposure in self.exposures(start_ns - LONGEST_STALL_NS * no_clock):
            if exposure.start_ns > end_ns:
                break
            lost = not exposure.copies or exposure.turn in self.dropped
            odd = lost or exposure.late or exposure.arrival_ns - before_ns < too_close_ns
            if odd and exposure.arrival_ns >= start_ns:
                return True
            before_ns = exposure.arrival_ns
        return False

    def hold_up(self, from_ns: int, until_ns: int) -> None:
        while self.held_up and self.held_up[-1][1] >= from_ns:
            from_ns = min(from_ns, self.held_up.pop()[0])
        self.held_up.append((from_ns, until_ns))

    def was_held_up(self, body: Body) -> bool:
        reach_mm = self.extent_mm / 2
        start_ns = self._motion.reach(body.lead + self.offset_mm - reach_mm)
        end_ns = self._motion.reach(body.trail + self.offset_mm + reach_mm) + self.spec.delay_ns
        latest = bisect_left(self.held_up, (end_ns, 0))
        return bool(latest) and self.held_up[latest - 1][1] > start_ns

    def trigger(self, time_ns: int) -> bool:
        if self._triggers and time_ns < self._triggers[-1] + self.spec.period_ns:
            return False
        self._triggers.append(time_ns)
        return True
