"""Turns one device's readings into the moments at which a piece was under it. No I/O."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from sorter.core.clock import ClockFit
from sorter.core.units import HostNs, Mm
from sorter.devices.device import DeviceSpec, Shot
from sorter.sensing.arrays import Floats
from sorter.sensing.background import REACH
from sorter.sensing.crops import shapes_in
from sorter.sensing.pixels import counts, eight_bit

BANDS = 8  # that a spectrum is reduced to
KEPT_READINGS = 1 << 18
ABOVE_NOISE = 4.0
FAINTEST = 0.1  # of the piece that differs most from the belt


class Sighting(NamedTuple):
    time_ns: float  # the middle of the exposure; with no clock, late by the device's delay
    along_mm: Mm = 0.0  # the piece's middle, downstream of the station's
    length_mm: Mm = 0.0  # a camera's


class Lookout:
    """Its owner calls `add`, and fits `clock` if the device has one, from any one thread."""

    def __init__(self, spec: DeviceSpec, lane: int) -> None:
        self.spec, self.clock = spec, ClockFit()
        self.failure = ""
        self.recording = False
        self.delays_ns: deque[int] = deque(maxlen=1000)  # only if it has a clock
        self._lane = lane
        self._sequence: int | None = None
        self._readings: deque[tuple[int, Any]] = deque(maxlen=KEPT_READINGS)

    def add(self, shot: Shot, arrived_ns: HostNs) -> None:
        repeated, self._sequence = shot.sequence == self._sequence, shot.sequence
        if repeated or not self.recording:
            return
        end_ns = arrived_ns
        if shot.started_ns is not None and self.clock.observations:
            end_ns = self.clock.to_host(shot.started_ns) + self.spec.exposure_ns
            self.delays_ns.append(arrived_ns - end_ns)
        reduced = self._objects(shot.data) if self.spec.view else self._bands(shot.data)
        self._readings.append((end_ns - self.spec.exposure_ns // 2, reduced))

    def take(self) -> list[Sighting]:
        """What it has seen since it was last asked."""
        readings = [self._readings.popleft() for _ in range(len(self._readings))]
        if self.spec.view:
            return [Sighting(time_ns, *each) for time_ns, objects in readings for each in objects]
        if not readings:
            return []
        times, spectra = zip(*readings, strict=True)
        return _passages(np.array(times, float), np.nan_to_num(spectra))

    def _objects(self, raw: Any) -> list[tuple[Mm, Mm]]:
        """The middle and length of each that is wholly in the frame."""
        view, frame, found = self.spec.view, self.spec.frame, []
        assert view and frame
        for shape in shapes_in(eight_bit(raw, frame.pixel_format), view, self._lane):
            back, front = view.place(self._lane, shape.box_px)[0]
            rim_px = (2 + REACH * bool(view.background)) * shape.step
            if max(-back, front) < (view.sizes_px()[0] / 2 - rim_px) * view.mm_per_px:
                found.append(((back + front) / 2, front - back))
        return found

    def _bands(self, data: Any) -> Floats:
        if (scan := self.spec.scan) and (frame := self.spec.frame):
            rows = counts(data[:: max(len(data) // (2 * BANDS), 1)].copy(), frame.pixel_format)
            data = rows[:, scan.strip(self._lane, frame.width_px, frame.pixel_format)]
        bands = min(BANDS, len(data))
        means: Floats = data[: len(data) // bands * bands].reshape(bands, -1).mean(1, np.float32)
        return means


def _passages(times: Floats, spectra: Floats) -> list[Sighting]:
    """Most readings are of the belt, so counts serve as well as calibrated spectra.

    Each edge is where the spectrum has gone halfway from the belt's to that piece's own.
    """
    unlike = np.linalg.norm(spectra - np.median(spectra, 0), axis=1)
    least = max(ABOVE_NOISE * np.median(unlike), FAINTEST * np.quantile(unlike, 0.995))
    runs = np.flatnonzero(np.diff(unlike > least, prepend=False, append=False)).reshape(-1, 2)
    found = []
    for start, stop in runs:
        half = max(np.median(unlike[start:stop]) / 2, least)
        first, last = start + np.flatnonzero(unlike[start:stop] >= half)[[0, -1]]
        if first > 0 and last + 1 < len(times):
            edges = [first - 1, first], [last + 1, last]
            found.append(Sighting(sum(np.interp(half, unlike[e], times[e]) for e in edges) / 2))
    return found
