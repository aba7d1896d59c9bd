"""Which worker processes a line has, and the shared memory between them."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from sorter.core.health import INFERENCE, JOURNAL
from sorter.daemon.setup import Setup
from sorter.daemon.supervision import Worker
from sorter.devices.device import DeviceSpec
from sorter.devices.worker import DeviceSetup
from sorter.inference.worker import InferenceSetup
from sorter.records.worker import JournalSetup
from sorter.sensing.arrays import MAX_BANDS
from sorter.sensing.slots import create_slots

HUNG_AFTER_S = 2.0
JOURNAL_HUNG_AFTER_S = 5.0


def make_workers(
    setup: Setup,
    journal: Path,
    received: Callable[[tuple[str, ...], Any], None],
    died: Callable[[tuple[str, ...], str], None],
) -> dict[str, Worker]:
    """By part. Both callbacks are told which parts the worker stands for."""
    workers: dict[str, Worker] = {}

    def add(parts: tuple[str, ...], module: str, first: Any, patience_s: float) -> None:
        shared = list(getattr(first, "slots", {}).values())
        worker = Worker(
            module, first, shared, patience_s, partial(received, parts), partial(died, parts)
        )
        workers.update(dict.fromkeys(parts, worker))

    slots = {spec.name: _slots(setup, spec) for spec in setup.devices}
    # Camera libraries hold the GIL and reset each other, so each camera has its own process.
    groups: dict[str, list[DeviceSpec]] = {}
    for spec in setup.devices:
        groups.setdefault(spec.name if spec.view else spec.station, []).append(spec)
    for specs in groups.values():
        own = {spec.name: slots[spec.name] for spec in specs}
        add(tuple(own), "sorter.devices.worker", DeviceSetup(specs, own), HUNG_AFTER_S)
    paths = {model.digest: str(model.path) for model in setup.models.values()}
    patience_s = HUNG_AFTER_S + 3 * sum(setup.bare_ms.values()) / 1000
    add((INFERENCE,), "sorter.inference.worker", InferenceSetup(paths, slots), patience_s)
    add((JOURNAL,), "sorter.records.worker", JournalSetup(str(journal)), JOURNAL_HUNG_AFTER_S)
    return workers


def _slots(setup: Setup, spec: DeviceSpec) -> int:
    """Enough that none is overwritten while its item can still get a verdict, second tries too."""
    line = setup.line
    waiting_mm = line.commit_mm - setup.station.stations[spec.station].offset_mm
    per_lane = 2 + math.ceil(waiting_mm / (line.min_length_mm + line.merge_gap_mm))
    size = 3 * setup.plan.photo_px(spec.station) ** 2 if spec.view else 8 * MAX_BANDS
    return create_slots(spec.name, 2 * per_lane * len(spec.lanes), max(size, 8))
