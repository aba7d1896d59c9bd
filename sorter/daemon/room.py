"""How large each device's rings are, and how much memory a line's devices can come to hold."""

import math
import resource
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sorter.core.rules import Plan
from sorter.devices.device import DeviceSpec
from sorter.sensing.arrays import MAX_BANDS
from sorter.sensing.photos import MAX_PHOTO_PIXELS
from sorter.sensing.raw import ROOM_PER_SHOT
from sorter.sensing.scans import MAX_SPECTRA

if TYPE_CHECKING:
    from sorter.daemon.setup import Setup

MAX_LINE_MEMORY_BYTES = 32 << 30
WHOLE_PICTURES = 8  # of each view, at least
RING_BYTES = 256 << 20  # of whole pictures or raw frames, which could else take all memory
ROOM_PX = 448  # so that a model with larger crops can be swapped in
RECORDER_S = 1.5  # that it may take to copy the readings of an item that has its record
PROCESS_BYTES = 64 << 20  # of a device's process, with its libraries
SPECTRUM_BYTES = 8 * 4096  # as few spectrometers have more bands


class Ring(NamedTuple):
    slots: int
    slot_bytes: int
    filled_bytes: int  # of a slot: memory is taken only as it is written

    @property
    def most_bytes(self) -> int:
        return self.slots * (self.filled_bytes + resource.getpagesize())


def room_px(plan: Plan, station: str) -> int:
    return max(plan.photo_px(station), ROOM_PX)


def reading_ring(setup: "Setup", spec: DeviceSpec) -> Ring:
    """Enough that none is overwritten before its item is recorded, with second tries too."""
    line, station, plan = setup.line, setup.station, setup.plan
    waiting_mm = line.clear_mm + line.max_length_mm - station.stations[spec.station].offset_mm
    per_lane = 2 + math.ceil(max(waiting_mm, 0) / (line.min_length_mm + line.merge_gap_mm))
    recorded = math.ceil(RECORDER_S * station.items.rate_per_s / line.lanes)
    size = 3 * room_px(plan, spec.station) ** 2 if spec.view else 8 * MAX_BANDS
    filled = 3 * plan.photo_px(spec.station) ** 2 if spec.view else SPECTRUM_BYTES
    count = (2 * per_lane + max(recorded, 32 * bool(station.bench))) * len(spec.lanes)
    if plan.whole(spec.station):
        if spec.scan:
            size = filled = 4 * (2 + MAX_SPECTRA) * len(spec.scan.wavelengths_nm)
        else:
            frame_px = spec.frame.width_px * spec.frame.height_px if spec.frame else 0
            size, filled = 3 * max(MAX_PHOTO_PIXELS, frame_px), 3 * frame_px
            fitting = 0 if station.bench else RING_BYTES // max(3 * frame_px, 1)
            count = max(min(count, fitting), WHOLE_PICTURES)
    return Ring(count * plan.views[spec.station], size, filled)


def raw_ring(setup: "Setup", spec: DeviceSpec) -> Ring:
    """A watched folder's files may be larger than its device says."""
    shots, shot_bytes, least = spec.keep, 16 * MAX_BANDS, 0
    usual, views = shot_bytes, setup.plan.views[spec.station]
    if spec.frame:
        shots, shot_bytes = 1 if spec.view else shots, _shot_bytes(spec)
        usual, least = shots * shot_bytes, 3 * MAX_PHOTO_PIXELS * bool(setup.station.bench)
    per_s = setup.station.items.rate_per_s * views * len(spec.lanes) / setup.line.lanes
    count = min(math.ceil(RECORDER_S * per_s), RING_BYTES // usual) + 2 * views + len(spec.lanes)
    return Ring(count, max(shots * shot_bytes, least) + (shots + 4) * ROOM_PER_SHOT, usual)


def memory_by_station(setup: "Setup") -> dict[str, int]:
    """With every ring full: those for a product in shadow and for raw frames too."""
    found = dict.fromkeys(setup.plan.stations, 0)
    for spec in setup.devices:
        rings = 2 * reading_ring(setup, spec).most_bytes + raw_ring(setup, spec).most_bytes
        found[spec.station] += PROCESS_BYTES + spec.keep * _shot_bytes(spec) + rings
    return found


def beyond_memory(setup: "Setup", most_bytes: int, what: str) -> list[str]:
    """`what` names that amount. Empty if the line fits."""
    shares, stations = memory_by_station(setup), [spec.station for spec in setup.devices]
    if (total := sum(shares.values())) <= most_bytes:
        return []
    terms = " + ".join(
        f"{name!r} {size >> 20:,} MiB ({stations.count(name)} x "
        f"{size // stations.count(name) >> 20:,})"
        for name, size in shares.items()
    )
    return [
        f"the devices' frames and readings can take {terms} = {total >> 20:,} MiB of memory, and "
        f"{what} {most_bytes >> 20:,} MiB; use fewer devices, smaller frames or smaller crops"
    ]


def _shot_bytes(spec: DeviceSpec) -> int:
    if not spec.frame:
        return SPECTRUM_BYTES
    shape, kind = spec.frame.layout
    return math.prod(shape) * np.dtype(kind).itemsize
