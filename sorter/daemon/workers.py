"""Each device's process, and the shared memory that it writes to."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sorter.core.events import ReadingDone, ReferenceState, ReferenceTaken, Triggered
from sorter.core.rules import Plan
from sorter.daemon.setup import Setup
from sorter.daemon.shadow_trial import second_slots
from sorter.daemon.supervision import HUNG_AFTER_S, Worker
from sorter.devices.calibration import Ages
from sorter.devices.device import DeviceSpec
from sorter.devices.sight import Sight
from sorter.devices.worker import DeviceSetup
from sorter.sensing.arrays import MAX_BANDS
from sorter.sensing.photos import MAX_PHOTO_PIXELS
from sorter.sensing.raw import FOREVER_NS, ROOM_PER_SHOT, RawSlots
from sorter.sensing.scans import MAX_SPECTRA
from sorter.sensing.slots import create_slots

OPEN_WITHIN_S = 15.0  # and a second more for each device that starts beside it
WHOLE_PICTURES = 8  # of each view, at least
RING_BYTES = 256 << 20  # of whole pictures or raw frames, which could else take all memory
ROOM_PX = 448  # so that a model with larger crops can be swapped in
RECORDER_S = 1.5  # that it may take to copy the readings of an item that has its record

FromDevice = ReadingDone | ReferenceState | ReferenceTaken | Triggered | Ages | Sight


def make_slots(setup: Setup) -> dict[str, int]:
    """Descriptors, by device; and as many again, for a product in shadow to write to."""
    return {
        name: _slots(setup, spec)
        for spec in setup.devices
        for name in (spec.name, second_slots(spec.name))
    }


def device_workers(
    setup: Setup,
    slots: dict[str, int],
    received: Callable[[str, Any], None],
    died: Callable[[str, str], None],
) -> dict[str, Worker]:
    """A process each, as only a kill ends a hang in a vendor's library."""
    return {
        spec.name: Worker(
            "sorter.devices.worker",
            DeviceSetup(spec, {spec.name: slots[spec.name]}),
            FromDevice,
            [slots[spec.name]],
            HUNG_AFTER_S,
            OPEN_WITHIN_S + len(setup.devices),
            partial(received, spec.name),
            partial(died, spec.name),
            awaited=True,
        )
        for spec in setup.devices
    }


def room_px(plan: Plan, station: str) -> int:
    return max(plan.photo_px(station), ROOM_PX)


def _slots(setup: Setup, spec: DeviceSpec) -> int:
    """Enough that none is overwritten before its item is recorded, with second tries too.

    Memory is taken only as it is written.
    """
    line, station, plan = setup.line, setup.station, setup.plan
    waiting_mm = line.clear_mm + line.max_length_mm - station.stations[spec.station].offset_mm
    per_lane = 2 + math.ceil(max(waiting_mm, 0) / (line.min_length_mm + line.merge_gap_mm))
    recorded = math.ceil(RECORDER_S * station.items.rate_per_s / line.lanes)
    size = 3 * room_px(plan, spec.station) ** 2 if spec.view else 8 * MAX_BANDS
    count = (2 * per_lane + max(recorded, 32 * bool(station.bench))) * len(spec.lanes)
    if plan.whole(spec.station):
        if spec.scan:
            size = 4 * (2 + MAX_SPECTRA) * len(spec.scan.wavelengths_nm)
        else:
            frame_px = spec.frame.width_px * spec.frame.height_px if spec.frame else 0
            size = 3 * max(MAX_PHOTO_PIXELS, frame_px)
            fitting = 0 if station.bench else RING_BYTES // max(3 * frame_px, 1)
            count = max(min(count, fitting), WHOLE_PICTURES)
    views = plan.views[spec.station]
    descriptor = create_slots(spec.name, count * views, size, _raw_ring(setup, spec, views))
    RawSlots(descriptor).want(FOREVER_NS * station.records.raw_frames)
    return descriptor


def _raw_ring(setup: Setup, spec: DeviceSpec, views: int) -> tuple[int, int]:
    """Its count and size. A watched folder's files may be larger than its device says."""
    shots, shot_bytes, least = spec.keep, 16 * MAX_BANDS, 0
    usual = shot_bytes
    if spec.frame:
        shape, kind = spec.frame.layout
        shots, shot_bytes = 1 if spec.view else shots, math.prod(shape) * np.dtype(kind).itemsize
        usual, least = shots * shot_bytes, 3 * MAX_PHOTO_PIXELS * bool(setup.station.bench)
    per_s = setup.station.items.rate_per_s * views * len(spec.lanes) / setup.line.lanes
    count = min(math.ceil(RECORDER_S * per_s), RING_BYTES // usual) + 2 * views + len(spec.lanes)
    return count, max(shots * shot_bytes, least) + (shots + 4) * ROOM_PER_SHOT
