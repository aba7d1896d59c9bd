"""Fits another clock against the host's."""

from sorter.core.units import DeviceNs, HostNs

USUAL_DRIFT = 200e-6  # twice what two cheap crystals are specified to
GENERATION = 16  # observations; a bound is forgotten after two generations


class ClockFit:
    """Follows the envelope of one-sided observations.

    A request is never answered before it was sent, and delays only ever add. So the tightest
    recent bound is the offset, whatever the load did to the others. Bounds loosen with age and
    are soon forgotten, so that the fit follows a fast clock, or a host clock that is being slewed.
    """

    def __init__(self) -> None:
        self.observations = 0
        self._offset = self._younger = float("-inf")
        self._last = 0

    def observe(self, device_ns: DeviceNs, not_before: HostNs, not_after: HostNs) -> None:
        """The device's clock read `device_ns` between these two host times."""
        bound, aged = not_before - device_ns, USUAL_DRIFT * (device_ns - self._last)
        if aged < 0 or device_ns + self._offset - aged > not_after:
            self.observations = 0  # the clock was reset, or stepped
            self._offset = self._younger = bound
        self._offset = max(bound, self._offset - aged * bool(self.observations))
        self._younger = max(bound, self._younger - aged * bool(self.observations))
        self._last = device_ns
        self.observations += 1
        if self.observations % GENERATION == 0:
            self._offset, self._younger = self._younger, float("-inf")

    def to_host(self, device_ns: DeviceNs) -> HostNs:
        return device_ns + int(self._offset)
