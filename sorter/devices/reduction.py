"""Reduces the readings in a window to one crop or one spectrum."""

from collections.abc import Callable, Sequence
from typing import Any

from sorter.core.events import ReadingDone
from sorter.core.readings import Reading, Window
from sorter.core.reasons import Reason
from sorter.devices.device import DeviceSpec
from sorter.devices.ring import Timed, expected_place
from sorter.devices.spectra import Spectral
from sorter.sensing.arrays import Pixels
from sorter.sensing.crops import Found, develop, find_item
from sorter.sensing.pixels import eight_bit
from sorter.sensing.scaling import fit_photo

Store = Callable[[Pixels], int]


def reduce(
    spec: DeviceSpec,
    spectral: Spectral | None,
    window: Window,
    readings: list[Timed[Any]],
    store: Store,
    by_file: bool = False,
) -> Reading | Reason:
    if not readings:
        return Reason.NO_READING
    if spectral:
        reduced = spectral.of(window.lane, [reading.data for reading in readings], window.whole)
        if isinstance(reduced, Reason):
            return reduced
        return describe(spec, [readings[index] for index in reduced[1]], store(reduced[0]))
    assert spec.view and spec.frame
    frame, view = readings[0].data, spec.view
    size_px = 0 if window.whole else window.photo_px
    whole = not (view.belt_rgb or view.background)  # a microscope's
    if whole and by_file and frame.ndim == 3:
        photo = fit_photo(frame, size_px) if size_px else frame
        return describe(spec, readings, store(photo) if window.photo_px else 0)
    if not spec.frame.fits(frame):
        return Reason.BAD_READING
    frame, found = eight_bit(frame, spec.frame.pixel_format), None
    if not whole:
        expected = expected_place(window, readings[0])
        found = find_item(frame, view, window.lane, expected, colours=window.colours)
    if isinstance(found, Reason):
        return found
    box = found.box_px if found else (0, 0, view.width_px, view.height_px)
    slot = store(develop(frame, view, box, size_px)) if window.photo_px else 0
    return describe(spec, readings, slot, found)


def reading_done(now: int, window: Window, result: Reading | Reason) -> ReadingDone:
    if isinstance(result, Reason):
        return ReadingDone(now, window.item, window.station, window.attempt, None, result)
    return ReadingDone(now, window.item, window.station, window.attempt, result)


def describe(
    spec: DeviceSpec, readings: Sequence[Timed[Any]], slot: int, found: Found | None = None
) -> Reading:
    sequences = tuple([reading.sequence for reading in readings])
    first, last = readings[0], readings[-1]
    return Reading(
        spec.name, slot, sequences, first.start_ns, last.end_ns, last.arrived_ns, *(found or ())
    )
