"""Each device's process, and the shared memory that it writes to."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from sorter.core.events import ReadingDone, ReferenceState, ReferenceTaken, Triggered
from sorter.core.rules import Plan
from sorter.daemon.setup import Setup
from sorter.daemon.supervision import HUNG_AFTER_S, Worker
from sorter.devices.device import DeviceSpec
from sorter.devices.worker import DeviceSetup
from sorter.sensing.arrays import MAX_BANDS
from sorter.sensing.photos import MAX_PHOTO_PIXELS
from sorter.sensing.scans import MAX_SPECTRA
from sorter.sensing.slots import create_slots

OPEN_WITHIN_S = 15.0  # and a second more for each device that starts beside it
WHOLE_PICTURES = 8  # of each view
ROOM_PX = 448  # so that a model with larger crops can be swapped in
RECORDER_S = 1.5  # that it may take to copy the readings of an item that has its record

FromDevice = ReadingDone | ReferenceState | ReferenceTaken | Triggered


def make_slots(setup: Setup) -> dict[str, int]:
    """Descriptors, by device."""
    return {spec.name: _slots(setup, spec) for spec in setup.devices}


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
            OPEN_WITHIN_S + len(slots),
            partial(received, spec.name),
            partial(died, spec.name),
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
            size, count = 3 * max(MAX_PHOTO_PIXELS, frame_px), WHOLE_PICTURES
    return create_slots(spec.name, count * plan.views[spec.station], size)
