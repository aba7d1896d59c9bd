"""Fits another clock against the host's."""

from sorter.core.units import DeviceNs, HostNs

MAX_DRIFT = 200e-6  # twice what two cheap crystals are specified to


class ClockFit:
    """Follows the envelope of one-sided observations.

    A request is never answered before it was sent, and delays only ever add. So the
    tightest recent bound is the offset, whatever the load did to the others. The bound
    loosens at the greatest possible drift, so that it follows a slow clock as well as a fast one.
    """

    def __init__(self) -> None:
        self.observations = 0
        self._offset = 0.0
        self._last = 0

    def observe(self, device_ns: DeviceNs, not_before: HostNs) -> None:
        """The device's clock read `device_ns` at or after host time `not_before`."""
        bound = not_before - device_ns
        if device_ns < self._last:
            self.observations = 0  # the clock was reset
        if self.observations:
            self._offset = max(bound, self._offset - MAX_DRIFT * (device_ns - self._last))
        else:
            self._offset = bound
        self._last = device_ns
        self.observations += 1

    def to_host(self, device_ns: DeviceNs) -> HostNs:
        return device_ns + int(self._offset)
