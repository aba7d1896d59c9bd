"""Which worker processes a line has, and the shared memory between them."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from sorter.core.health import INFERENCE, JOURNAL
from sorter.core.units import MS
from sorter.daemon.setup import Setup
from sorter.daemon.supervision import Worker
from sorter.devices.device import DeviceSpec
from sorter.devices.worker import DeviceSetup
from sorter.inference.worker import InferenceSetup, kind_of
from sorter.records.worker import JournalSetup
from sorter.sensing.arrays import MAX_BANDS
from sorter.sensing.photos import MAX_PHOTO_PIXELS
from sorter.sensing.scans import MAX_SPECTRA
from sorter.sensing.slots import create_slots

OPEN_WITHIN_S = 15.0  # and a second more for each device that starts beside it
START_WITHIN_S = 60.0
HUNG_AFTER_S = 2.0
JOURNAL_HUNG_AFTER_S = 5.0
WHOLE_PICTURES = 4  # of each view


def make_workers(
    setup: Setup,
    journal: Path,
    received: Callable[[str, Any], None],
    died: Callable[[str, str], None],
) -> dict[str, Worker]:
    """By part. Both callbacks are told the part."""
    workers: dict[str, Worker] = {}

    def add(part: str, module: str, first: Any, patience_s: float, start_s: float) -> None:
        shared = list(getattr(first, "slots", {}).values())
        told = partial(received, part), partial(died, part)
        workers[part] = Worker(module, first, shared, patience_s, start_s, *told)

    slots = {spec.name: _slots(setup, spec) for spec in setup.devices}
    for spec in setup.devices:  # a process each, as only a kill ends a hang in a vendor's library
        own = DeviceSetup(spec, {spec.name: slots[spec.name]})
        add(spec.name, "sorter.devices.worker", own, HUNG_AFTER_S, OPEN_WITHIN_S + len(slots))
    files = {model.digest: (str(model.path), model.described) for model in setup.models.values()}
    costs_ns = {
        kind_of(use.digest, use.tile_px, use.pixels): int(setup.bare_ms[use.name] * MS)
        for use in setup.plan.models
    }
    patience_s = HUNG_AFTER_S + 3 * setup.item_ms / 1000
    models = InferenceSetup(files, costs_ns, slots, setup.station.inference.gpu)
    add(INFERENCE, "sorter.inference.worker", models, patience_s, START_WITHIN_S)
    records = JournalSetup(str(journal))
    add(JOURNAL, "sorter.records.worker", records, JOURNAL_HUNG_AFTER_S, START_WITHIN_S)
    return workers


def _slots(setup: Setup, spec: DeviceSpec) -> int:
    """Enough that none is overwritten while its item can still get a verdict, second tries too."""
    line = setup.line
    waiting_mm = line.commit_mm - setup.station.stations[spec.station].offset_mm
    waiting_mm += line.max_length_mm * bool(setup.station.bench)
    per_lane = 2 + math.ceil(waiting_mm / (line.min_length_mm + line.merge_gap_mm))
    size = 3 * setup.plan.photo_px(spec.station) ** 2 if spec.view else 8 * MAX_BANDS
    count = 2 * per_lane * len(spec.lanes) * setup.plan.views[spec.station]
    if setup.plan.whole(spec.station):  # memory is taken only as it is written
        if spec.scan:
            size = 4 * (2 + MAX_SPECTRA) * len(spec.scan.wavelengths_nm)
        else:
            frame_px = spec.frame.width_px * spec.frame.height_px if spec.frame else 0
            size = 3 * max(MAX_PHOTO_PIXELS, frame_px)
            count = WHOLE_PICTURES * setup.plan.views[spec.station]
    return create_slots(spec.name, count, max(size, 8))
