"""Reduces the readings in a window to one crop or one spectrum."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sorter.core.events import ReadingDone
from sorter.core.readings import Reading, Window
from sorter.core.reasons import Reason
from sorter.devices.device import DeviceSpec
from sorter.devices.ring import Timed, expected_place
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.crops import Found, develop, find_item


def reduce(
    spec: DeviceSpec,
    wavelengths_nm: Floats | None,
    window: Window,
    readings: list[Timed[Any]],
    store: Callable[[Pixels], int],
) -> Reading | Reason:
    if not readings:
        return Reason.NO_READING
    if spec.view is None:
        spectrum = mean_spectrum(wavelengths_nm, [reading.data for reading in readings])
        return Reason.BAD_READING if spectrum is None else describe(spec, readings, store(spectrum))
    frame = readings[0].data
    if frame.shape != spec.view.shape or frame.dtype != np.uint8:
        return Reason.BAD_READING
    found = find_item(frame, spec.view, window.lane, expected_place(window, readings[0]))
    if isinstance(found, Reason):
        return found
    slot = store(develop(frame, spec.view, found.box_px, window.photo_px)) if window.photo_px else 0
    return describe(spec, readings, slot, found)


def reading_done(now: int, window: Window, result: Reading | Reason) -> ReadingDone:
    if isinstance(result, Reason):
        return ReadingDone(now, window.item, window.station, window.attempt, None, result)
    return ReadingDone(now, window.item, window.station, window.attempt, result)


def mean_spectrum(wavelengths_nm: Floats | None, spectra: list[Floats]) -> Floats | None:
    """Wavelengths over values; None if any spectrum is malformed."""
    if wavelengths_nm is None or any(each.shape != wavelengths_nm.shape for each in spectra):
        return None
    both = np.array([wavelengths_nm, np.mean(spectra, axis=0)], np.float32)
    return both if np.isfinite(both).all() else None


def describe(
    spec: DeviceSpec, readings: list[Timed[Any]], slot: int, found: Found | None = None
) -> Reading:
    sequences = tuple([reading.sequence for reading in readings])
    first, last = readings[0], readings[-1]
    return Reading(
        spec.name, slot, sequences, first.start_ns, last.end_ns, last.arrived_ns, *(found or ())
    )
