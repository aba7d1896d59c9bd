"""The machine as the core sees it: distances from the eye, tolerances and limits.

An item's `lead_mm` and `trail_mm` are the belt's travel when its edges passed the eye. A point
of it is at a station or jet when the belt has travelled that station's `offset_mm` further.
"""

import math
from functools import cached_property
from typing import Literal

from msgspec import Struct

from sorter.core.reasons import Reason
from sorter.core.units import SECOND, Mm
from sorter.core.wire import MAX_REGISTERS

BELT_END = 0  # exit numbers: jets count from 1
BELT_END_NAME = "end"
MAX_EXITS = 15
TAG_BITS = 10
TAGS = 1 << TAG_BITS  # per lane
MAX_IN_FLIGHT = TAGS // 4  # per lane
SPEED_MS = 32  # the PLC measures the speed over this long, this often
MARGIN_MS = 20  # a blast must be queued this long before it is due
LONG_CYCLE = 1.25  # of the mean, in a burst of items
TICKS_PER_CUP = 256
MAILBOX_SLOTS = 64  # answers that the rungs for a mailbox can hold

Counting = Literal["quadrature", "pulses", "cups", "fixed"]


class Station(Struct, frozen=True):
    name: str
    kind: Literal["camera", "spectrometer"]
    offset_mm: Mm
    extent_mm: Mm  # along the belt: a camera's view, or a spectrometer's spot
    devices: tuple[str, ...]  # the one that serves each lane
    edge_tolerance_mm: Mm = 0.0  # how far a camera and the eye may disagree on an edge
    view: tuple[int, int] = (0, 1)  # which of how many stretches of an item's passage it takes


class Jet(Struct, frozen=True):
    name: str
    offset_mm: Mm
    width_mm: Mm
    lead_ms: int
    pulse_ms: int
    pulse_percent: int  # of the item's length, where that takes longer than `pulse_ms`
    max_on_ms: int

    @property
    def early_ms(self) -> float:
        """How long before its place on the belt the valve must open."""
        return self.lead_ms + (0 if self.pulse_percent else self.pulse_ms / 2)


class Plant(Struct, frozen=True, kw_only=True):
    """The optional inputs and outputs. Exits are given by number."""

    air_switch: bool = False
    bin_switches: tuple[int, ...] = ()
    chute_eyes: tuple[int, ...] = ()
    confirm_ms: tuple[int, int] = (0, 0)  # from a blast until its item is at the chute's eye
    second_eye_mm: Mm = 0.0  # 0 where there is none
    trigger_mm: Mm = 0.0
    shutter: bool = False
    tile: bool = False
    move_ms: int = 0  # that either takes, in or out


class AlarmLimits(Struct, frozen=True, kw_only=True):
    failsafe_run: int = 20  # in a row on one lane
    failsafe_stop: int | None = None
    stall_ns: int = 2 * SECOND


class PlcTiming(Struct, frozen=True, kw_only=True):
    tick_ms: float = 1.0  # the longest between two looks at the inputs, and at what is due
    input_lag_ms: float = 0.5  # the mean wait from an edge until it is seen
    output_lag_ms: float = 0.5  # the mean wait from a blast being due until its output is on
    scan_ms: float = 0.0  # the longest that it can be kept from queueing blasts
    most_registers: int = MAX_REGISTERS  # in one request, for that to hold
    byte_ns: int = 0  # on a serial wire


class Line(Struct, frozen=True, kw_only=True, dict=True):  # the dict holds what is cached
    lanes: int
    stations: tuple[Station, ...]
    jets: tuple[Jet, ...]
    failsafe_exit: int
    commit_mm: Mm  # verdicts count until an item's leading edge is this far past the eye
    counting: Counting
    ticks_per_mm: float
    count_error_mm: Mm  # between two counts that are estimated, not measured
    min_speed: float  # mm/s
    max_speed: float
    max_acceleration: float  # mm/s^2
    slip: float  # share of the distance travelled
    max_roll_back_mm: Mm
    min_length_mm: Mm
    max_length_mm: Mm
    merge_gap_mm: Mm
    ignore_below_mm: Mm
    eye_tolerance_mm: Mm
    clock_tolerance_ns: int
    cycle_ns: int  # from one poll of the PLC to the next, under load
    heartbeat_ms: int
    slots: int  # the PLC holds one item fewer than this for each lane
    plant: Plant
    timing: PlcTiming
    alarms: AlarmLimits = AlarmLimits()

    @cached_property
    def exit_names(self) -> tuple[str, ...]:
        return (BELT_END_NAME, *(jet.name for jet in self.jets))

    @cached_property
    def verdict_ns(self) -> int:
        """Time allowed for a verdict to reach the PLC: it may just miss one cycle."""
        return 2 * self.cycle_ns

    @cached_property
    def clear_mm(self) -> Mm:
        """Travel after which an item's trailing edge is beyond every jet."""
        return max((jet.offset_mm + jet.width_mm for jet in self.jets), default=0.0)

    @cached_property
    def estimated(self) -> bool:
        """Whether the count comes from cups or the clock, with no encoder to follow a stop."""
        return self.counting in ("cups", "fixed")

    @property
    def fixed_speed(self) -> float:
        """In mm/s, where the count is of milliseconds."""
        return 1000 / self.ticks_per_mm

    @property
    def ignore_ticks(self) -> int:
        """One more than the longest blip can count, however it falls between two ticks."""
        return math.ceil((self.ignore_below_mm + 2 * self.sampling_mm()) * self.ticks_per_mm) + 1

    @property
    def shared_early_ms(self) -> float:
        """The PLC keeps this much of each jet's earliness up to date with the speed."""
        early = [jet.early_ms for jet in self.jets]
        return (min(early) + max(early)) / 2

    @property
    def horizon_mm(self) -> Mm:
        """How far short of its jet an item's centre is when its blast is queued."""
        early_ms = max(jet.lead_ms + jet.pulse_ms / 2 for jet in self.jets)
        ahead_ms = self.timing.scan_ms + self.timing.tick_ms + MARGIN_MS + early_ms
        ahead_ms += max(2, self.timing.output_lag_ms + 1)
        following = max(jet.pulse_percent for jet in self.jets) / 100 * self.max_length_mm
        return self.max_speed * ahead_ms / 1000 + following / 2

    def sampling_mm(self, speed: float | None = None) -> Mm:
        """The error that comes of looking at an input, or at what is due, only now and then."""
        return (self.max_speed if speed is None else speed) * self.timing.tick_ms / 2000

    def tracking_error_mm(self, offset_mm: Mm, speed: float | None = None) -> Mm:
        """How far an edge can be from where the count puts it; by default at the highest speed."""
        counted = 1 / self.ticks_per_mm + self.count_error_mm + self.slip * offset_mm
        return self.eye_tolerance_mm + self.sampling_mm(speed) + counted

    def reading_error_mm(self, offset_mm: Mm) -> Mm:
        """The same for a reading, whose time must first be turned into a count."""
        return self.tracking_error_mm(offset_mm) + self.travel_mm(self.clock_tolerance_ns)

    @cached_property
    def reading_errors_mm(self) -> dict[Mm, Mm]:
        """By each station's offset."""
        return {each.offset_mm: self.reading_error_mm(each.offset_mm) for each in self.stations}

    def bend_mm(self) -> Mm:
        """How far the belt can stray from steady motion between two polls."""
        return self.max_acceleration * (LONG_CYCLE * self.cycle_ns / SECOND) ** 2 / 8

    def travel_mm(self, duration_ns: float) -> Mm:
        return self.max_speed * duration_ns / SECOND

    def tracked_mm(self, jet: Jet) -> Mm:
        """From the last eye that saw an item, which is as far as it can slip unnoticed."""
        return jet.offset_mm - self.plant.second_eye_mm

    def aim_error_mm(self, jet: Jet, speed: float | None = None) -> Mm:
        """How far a blast can be from its item's centre."""
        tracking = self.tracking_error_mm(self.tracked_mm(jet), speed)
        return tracking + self.ramp_error_mm(jet) + self.sampling_mm(speed)

    def ramp_error_mm(self, jet: Jet) -> Mm:
        """The part of that which comes of the speed changing after it was measured."""
        rate, spread = self.max_acceleration, self.max_speed - self.min_speed
        recent = min(rate * 1.5 * (SPEED_MS + self.timing.tick_ms) / 1000, spread)
        since_queued = min(math.sqrt(2 * rate * self.horizon_mm), spread)
        own_ms = abs(jet.early_ms - self.shared_early_ms)
        return (recent * (jet.lead_ms + jet.pulse_ms / 2) + since_queued * own_ms) / 1000

    @cached_property
    def _blasts(self) -> set[tuple[Mm, int, Mm, Mm]]:
        """What `overhang_mm` needs of the jets, for each item."""
        return {
            (self.max_speed * j.pulse_ms / 1000, j.pulse_percent, j.width_mm, self.aim_error_mm(j))
            for j in self.jets
        }

    def second_window_mm(self) -> Mm:
        """How far from its place the second eye may find an item."""
        return self.tracking_error_mm(self.plant.second_eye_mm) + self.tracking_error_mm(0)

    def overhang_mm(self, length_mm: Mm) -> Mm:
        """How far the air of any jet can reach beyond each end of an item of this length."""
        reach = 0.0
        late_shut = self.max_speed * (self.timing.tick_ms - 1) / 1000
        for pulse_mm, percent, width_mm, error_mm in self._blasts:
            swept = max(pulse_mm, length_mm * percent / 100) if percent else pulse_mm
            reach = max(reach, (swept + width_mm) / 2 + error_mm)
        return reach + late_shut + self.eye_tolerance_mm - length_mm / 2

    def shortest_mm(self) -> Mm:
        """The least that the eye can measure of a whole item."""
        return self.min_length_mm - 2 * self.tracking_error_mm(0) - self.slip * self.min_length_mm

    def longest_mm(self) -> Mm:
        return self.max_length_mm + 2 * self.tracking_error_mm(0) + self.slip * self.max_length_mm

    def feed_fault(self, length_mm: Mm) -> Reason | None:
        if length_mm < self.shortest_mm():
            return Reason.TOO_SHORT
        return Reason.TOO_LONG if length_mm > self.longest_mm() else None

    def resolved_gap_mm(self) -> Mm:
        """The smallest gap at which the eye is sure to see two items."""
        return self.merge_gap_mm + 2 * self.tracking_error_mm(0)

    def worst_overhang_mm(self) -> Mm:
        return self.overhang_mm(self.shortest_mm())

    def follower_known_mm(self) -> Mm:
        """Travel past a trailing edge by which the PLC has announced any follower in reach."""
        return self.worst_overhang_mm() + self.longest_mm() + 2 * self.merge_gap_mm

    def settle_s(self) -> float:
        """From a start until all that lost its place is past the jets; 0 with an encoder."""
        if not self.estimated:
            return 0.0
        ramp_s = self.max_speed / self.max_acceleration
        return ramp_s + (self.clear_mm + self.longest_mm()) / self.min_speed
