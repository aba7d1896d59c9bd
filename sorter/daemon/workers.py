"""Each device's process, and the shared memory that it writes to."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sorter.core.events import ReadingDone, ReferenceState, ReferenceTaken, Triggered, Warned
from sorter.daemon.room import raw_ring, reading_ring
from sorter.daemon.setup import Setup
from sorter.daemon.shadow_trial import second_slots
from sorter.daemon.supervision import HUNG_AFTER_S, Worker
from sorter.devices.calibration import Ages
from sorter.devices.device import DeviceSpec
from sorter.devices.sight import Sight
from sorter.devices.worker import DeviceSetup
from sorter.sensing.raw import FOREVER_NS, RawSlots
from sorter.sensing.signs import OpticsLimits
from sorter.sensing.slots import create_slots

OPEN_WITHIN_S = 15.0  # and a second more for each device that starts beside it

FromDevice = ReadingDone | ReferenceState | ReferenceTaken | Triggered | Warned | Ages | Sight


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
    alarms = setup.station.alarms
    dirt_percent = 0.0 if setup.station.bench else alarms.dirt_percent  # a crumb would stay too
    optics = OpticsLimits(alarms.light_percent, dirt_percent, alarms.optics_s)
    return {
        spec.name: Worker(
            "sorter.devices.worker",
            DeviceSetup(spec, {spec.name: slots[spec.name]}, optics),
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


def _slots(setup: Setup, spec: DeviceSpec) -> int:
    readings, raw = reading_ring(setup, spec), raw_ring(setup, spec)
    descriptor = create_slots(spec.name, *readings[:2], raw[:2])
    RawSlots(descriptor).want(FOREVER_NS * setup.station.records.raw_frames)
    return descriptor
