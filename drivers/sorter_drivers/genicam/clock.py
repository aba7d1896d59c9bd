"""A camera's own clock, in ns."""

import time

from sorter.core.units import SECOND, DeviceNs
from sorter.devices.device import DeviceError
from sorter_drivers.genicam.features import Features

LATCHES = (
    ("TimestampLatch", "TimestampLatchValue"),
    ("GevTimestampControlLatch", "GevTimestampValue"),
)
TICK_HZ = "TimestampTickFrequency GevTimestampTickFrequency"
TRIAL_S = 0.02
RATE_TOLERANCE = 0.02


class Clock:
    def __init__(self, features: Features, latch: str, value: str, tick_hz: int) -> None:
        self._features, self._latch, self._value, self.tick_hz = features, latch, value, tick_hz

    def now_ns(self) -> DeviceNs:
        self._features.execute(self._latch)
        return self.ns(self._features.get(self._value))

    def ns(self, ticks: int) -> DeviceNs:
        return DeviceNs(ticks * SECOND // self.tick_hz)


def clock_of(features: Features, tick_hz: int | None) -> Clock | None:
    """Tried against the host's, since a wrong rate would put frames on the wrong items."""
    names = next((pair for pair in LATCHES if all(map(features.find, pair))), None)
    if names is None or tick_hz == 0:
        return None
    clock = Clock(features, *names, tick_hz or int(features.get(TICK_HZ) or SECOND))
    asked, first, answered = time.monotonic_ns(), clock.now_ns(), time.monotonic_ns()
    time.sleep(TRIAL_S)
    asked_again, second, answered_again = time.monotonic_ns(), clock.now_ns(), time.monotonic_ns()
    if second == first:
        return None
    least, most = asked_again - answered, answered_again - asked
    if not least * (1 - RATE_TOLERANCE) <= second - first <= most * (1 + RATE_TOLERANCE):
        seen_hz = clock.tick_hz * (second - first) * 2 / (least + most)
        raise DeviceError(
            f"the camera's clock ticks at about {seen_hz / 1e6:.3g} MHz, "
            f"not {clock.tick_hz / 1e6:g} MHz",
            "set the option `tick_hz` to the rate in its manual, or to 0 to do without its clock",
        )
    return clock
