"""A device's recent readings in host time, and the windows that wait for them. No I/O."""

from collections import deque
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from sorter.core.clock import ClockFit
from sorter.core.readings import Window
from sorter.core.units import DeviceNs, HostNs, Mm
from sorter.devices.device import DeviceSpec

T = TypeVar("T")


class Timed(NamedTuple, Generic[T]):
    sequence: int
    start_ns: HostNs  # widened by the tolerance
    end_ns: HostNs
    arrived_ns: HostNs
    data: T


Answer = tuple[Window, list[Timed[T]]]  # no readings: there were none to be had


class Ring(Generic[T]):
    def __init__(self, spec: DeviceSpec, clock: ClockFit, by_file: bool = False) -> None:
        self.clock, self._by_file = clock, by_file
        self.waiting: list[Window] = []
        self.held_until_ns = 0  # call `answers` again then
        self._held_ns = 0
        self._void: deque[HostNs] = deque(maxlen=spec.keep)  # arrivals
        self._spec, self._triggered = spec, spec.triggered
        self._readings: deque[Timed[T] | None] = deque(maxlen=spec.keep)
        self._sequence: int | None = None
        self._arrived_ns = 0
        self._reached_ns = 0  # the end of the latest reading that could be timed

    def add(
        self,
        sequence: int,
        started_ns: DeviceNs | None,
        arrived_ns: HostNs,
        data: T,
        waited_ns: int = 0,
    ) -> list[Answer[T]]:
        """`waited_ns`: for how long the reader was kept from a core since the last reading."""
        span = None if sequence == self._sequence else self._span(started_ns, arrived_ns, waited_ns)
        if span and self._timed_by_trigger():
            span = self._hold(span, arrived_ns)
        elif span:
            self._reached_ns = span[1]
        self._sequence, self._arrived_ns = sequence, arrived_ns
        # A reading that cannot be used still takes a place, as it took one of the driver's buffers.
        self._readings.append(span and Timed(sequence, span[0], span[1], arrived_ns, data))
        return self.answers(arrived_ns) if self.waiting else []

    def ask(self, window: Window, now: HostNs) -> list[Answer[T]]:
        self.waiting.append(window)
        return self.answers(now)

    def answers(self, now: HostNs) -> list[Answer[T]]:
        """The windows that no later reading could improve, or that have waited long enough."""
        done = []
        next_end = self._reached_ns + (0 if self._triggered else self._spec.period_ns)
        for window in self.waiting:
            inside = self._inside(window, now) if self._spec.view else None
            if inside or next_end > window.end_ns or now >= window.give_up_ns:
                done.append(
                    (window, inside[:1] if inside is not None else self._inside(window, now))
                )
        for window, _ in done:
            self.waiting.remove(window)
        return done

    def _timed_by_trigger(self) -> bool:
        """A triggered camera with no clock: a frame's lateness would not show in the frame."""
        return self._triggered and not self.clock.observations

    def _hold(self, span: tuple[HostNs, HostNs], arrived: HostNs) -> tuple[HostNs, HostNs] | None:
        """A late frame could pass only for one whose own frame then arrives on its heels."""
        crowded = arrived < self.held_until_ns
        self.held_until_ns = arrived + self._spec.period_ns + self._spec.tolerance_ns
        if crowded:
            self._void.append(self._held_ns)
        self._held_ns = arrived
        return None if crowded else span

    def _is_own_frame(self, window: Window, frame: Timed[T], now: HostNs) -> bool:
        held = frame.arrived_ns == self._held_ns and now < self.held_until_ns
        if held or frame.arrived_ns in self._void:
            return False
        assert self._spec.view
        centre, length = expected_place(window, frame) or (self._spec.trigger_mm, 0.0)
        return abs(centre + length / 2 - self._spec.trigger_mm) < self._spec.view.min_length_mm / 4

    def between(self, start_ns: HostNs, end_ns: HostNs) -> list[Timed[T]]:
        found = []
        for reading in reversed(self._readings):
            if reading is None:
                continue
            if reading.start_ns < start_ns:
                break
            if reading.end_ns <= end_ns:
                found.append(reading)
        return found[::-1]

    def _inside(self, window: Window, now: HostNs) -> list[Timed[T]]:
        found = self.between(window.start_ns, window.end_ns)
        if self._spec.scan and len(self._readings) == self._spec.keep:
            oldest = next(filter(None, self._readings), None)
            if oldest and oldest.start_ns > window.start_ns + self._spec.period_ns:
                return []  # the item's first lines are gone, and its last must not pass for all
        if self._timed_by_trigger():
            return [frame for frame in found if self._is_own_frame(window, frame, now)]
        return found

    def _span(
        self, started_ns: DeviceNs | None, arrived: HostNs, waited_ns: int
    ) -> tuple[HostNs, HostNs] | None:
        spec = self._spec
        if self._by_file:
            return arrived, arrived
        if started_ns is not None and self.clock.observations:
            start = self.clock.to_host(started_ns)
            if start + spec.exposure_ns > arrived + spec.tolerance_ns:
                return None  # from the future: the clock has jumped
        else:
            start = arrived - spec.delay_ns - spec.exposure_ns
            # Out of step with the reading before, so one of the two was held up on the way.
            # Two that were held up alike are in step, so the reader's own wait counts too.
            beat = abs(arrived - self._arrived_ns - spec.period_ns)
            if not self._triggered and max(beat, waited_ns) > spec.tolerance_ns:
                return None
        return start - spec.tolerance_ns, start + spec.exposure_ns + spec.tolerance_ns


def trigger_time(spec: DeviceSpec, window: Window) -> HostNs:
    """When the item's front edge reaches `trigger_mm`, or as near to that as the window allows."""
    earliest = window.start_ns + spec.tolerance_ns
    if not window.track:
        return earliest
    times, centres = zip(*window.track, strict=True)
    offsets = [time - window.start_ns for time in times]
    wanted = window.start_ns + int(
        np.interp(spec.trigger_mm - window.length_mm / 2, centres, offsets)
    )
    return max(min(wanted, (earliest + 3 * window.end_ns) // 4), earliest)


def expected_place(window: Window, frame: Timed[T]) -> tuple[Mm, Mm] | None:
    """The centre and length that the window's item should have in a frame."""
    if not window.track:
        return None
    time = (frame.start_ns + frame.end_ns) // 2
    (then, there), (later, further) = window.track[0], window.track[-1]
    for point in window.track[1:]:
        later, further = point
        if later >= time:
            break
        then, there = point
    share = (time - then) / (later - then) if later > then else 0.0
    return there + (further - there) * share, window.length_mm
