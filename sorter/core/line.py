"""The machine as the core sees it: distances from the eye, tolerances and limits.

An item's `lead_mm` and `trail_mm` are the belt's travel when its edges passed the eye. A point
of it is at a station or jet when the belt has travelled that station's `offset_mm` further.
"""

import math
from typing import Literal

from msgspec import Struct

from sorter.core.units import SECOND, Mm

BELT_END = 0  # exit numbers: jets count from 1
BELT_END_NAME = "end"
MAX_EXITS = 15
TAG_BITS = 10
TAGS = 1 << TAG_BITS  # per lane
MAX_IN_FLIGHT = TAGS // 4  # per lane
ARMING_MS = 40  # the PLC places a blast this long before it is due, by the speed that it then knows


class Station(Struct, frozen=True):
    name: str
    kind: Literal["camera", "spectrometer"]
    offset_mm: Mm
    extent_mm: Mm  # along the belt: a camera's view, or a spectrometer's spot
    devices: tuple[str, ...]  # the one that serves each lane
    edge_tolerance_mm: Mm = 0.0  # how far a camera and the eye may disagree on an edge


class Jet(Struct, frozen=True):
    name: str
    offset_mm: Mm
    width_mm: Mm
    lead_ms: int
    pulse_ms: int
    pulse_percent: int  # of the item's length, where that takes longer than `pulse_ms`
    max_on_ms: int


class Line(Struct, frozen=True, kw_only=True):
    lanes: int
    stations: tuple[Station, ...]
    jets: tuple[Jet, ...]
    failsafe_exit: int
    commit_mm: Mm  # verdicts count until an item's leading edge is this far past the eye
    ticks_per_mm: float
    min_speed: float  # mm/s
    max_speed: float
    max_acceleration: float  # mm/s^2
    slip: float  # share of the distance travelled
    min_length_mm: Mm
    max_length_mm: Mm
    merge_gap_mm: Mm
    ignore_below_mm: Mm
    eye_tolerance_mm: Mm
    clock_tolerance_ns: int
    cycle_ns: int  # from one poll of the PLC to the next, under load
    heartbeat_ms: int
    slots: int  # items that the PLC can hold for each lane

    @property
    def exit_names(self) -> tuple[str, ...]:
        return (BELT_END_NAME, *(jet.name for jet in self.jets))

    @property
    def verdict_ns(self) -> int:
        """Time allowed for a verdict to reach the PLC: it may just miss one cycle."""
        return 2 * self.cycle_ns

    @property
    def clear_mm(self) -> Mm:
        """Travel after which an item's trailing edge is beyond every jet."""
        return max((jet.offset_mm + jet.width_mm for jet in self.jets), default=0.0)

    @property
    def ignore_ticks(self) -> int:
        """One more than the longest blip can count, however it falls between two ticks."""
        return math.ceil(self.ignore_below_mm * self.ticks_per_mm) + 1

    def tracking_error_mm(self, offset_mm: Mm) -> Mm:
        """How far an edge can be from where the count puts it."""
        return self.eye_tolerance_mm + 1 / self.ticks_per_mm + self.slip * offset_mm

    def reading_error_mm(self, offset_mm: Mm) -> Mm:
        """The same for a reading, whose time must first be turned into a count."""
        return self.tracking_error_mm(offset_mm) + self.travel_mm(self.clock_tolerance_ns)

    def bend_mm(self) -> Mm:
        """How far the belt can stray from steady motion between two polls."""
        return self.max_acceleration * (self.cycle_ns / SECOND) ** 2 / 8

    def travel_mm(self, duration_ns: float) -> Mm:
        return self.max_speed * duration_ns / SECOND

    def aim_error_mm(self, jet: Jet) -> Mm:
        """How far a blast can be from its item's centre. The PLC fires on a 1 ms tick."""
        return (
            self.tracking_error_mm(jet.offset_mm) + self.ramp_error_mm(jet) + self.max_speed / 2000
        )

    def ramp_error_mm(self, jet: Jet) -> Mm:
        """The part of that which comes of the speed changing once the blast is placed."""
        return self.max_acceleration * 2 * ARMING_MS * (jet.lead_ms + jet.pulse_ms / 2) / 1e6

    def overhang_mm(self, length_mm: Mm) -> Mm:
        """How far the air of any jet can reach beyond each end of an item of this length."""
        reach = 0.0
        for jet in self.jets:
            swept = max(self.max_speed * jet.pulse_ms / 1000, length_mm * jet.pulse_percent / 100)
            reach = max(reach, (swept + jet.width_mm) / 2 + self.aim_error_mm(jet))
        return reach + self.eye_tolerance_mm - length_mm / 2

    def shortest_mm(self) -> Mm:
        """The least that the eye can measure of a whole item."""
        return self.min_length_mm - 2 * self.tracking_error_mm(0)

    def resolved_gap_mm(self) -> Mm:
        """The smallest gap at which the eye is sure to see two items."""
        return self.merge_gap_mm + 2 * self.tracking_error_mm(0)

    def worst_overhang_mm(self) -> Mm:
        return self.overhang_mm(self.shortest_mm())

    def follower_known_mm(self) -> Mm:
        """Travel past a trailing edge by which the PLC has announced any follower in reach."""
        return self.worst_overhang_mm() + self.max_length_mm + 2 * self.merge_gap_mm
