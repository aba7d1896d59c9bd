"""Fits another clock against the host's."""

from sorter.core.units import MS, DeviceNs, HostNs

USUAL_DRIFT = 200e-6  # twice what two cheap crystals are specified to
NEVER_NS = 1 << 62
USUAL_WAY_NS = MS  # of a USB adapter in low-latency mode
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
        if not self.observations:
            self._offset = self._younger = bound
        else:
            offset, younger = self._offset - aged, self._younger - aged
            self._offset = offset if offset > bound else bound
            self._younger = younger if younger > bound else bound
        self._last = device_ns
        self.observations += 1
        if self.observations % GENERATION == 0:
            self._offset, self._younger = self._younger, float("-inf")

    def to_host(self, device_ns: DeviceNs) -> HostNs:
        return device_ns + int(self._offset)


class PlcClockFit(ClockFit):
    """Also uses the times at which replies left, for a PLC too busy to take any request at once.

    Requests bound the offset from below and replies from above. A reply's way adds an unknown but
    steady delay, which shows as the distance between the two bounds while the PLC is quiet.
    """

    def __init__(self) -> None:
        super().__init__()
        self._above = ClockFit()  # on mirrored host times
        self._way_ns: float = USUAL_WAY_NS
        self._measured = 0

    def doubt_way(self) -> None:
        """Another adapter may have another delay."""
        self._measured = 0

    def observe_reply(self, device_ns: DeviceNs, not_after: HostNs, quiet: bool) -> None:
        self._above.observe(device_ns, 2 * device_ns - not_after, NEVER_NS)
        if quiet:
            self._measured = min(self._measured + 1, GENERATION)
            apart = self._latest(device_ns) - super().to_host(device_ns)
            self._way_ns += (apart - self._way_ns) / self._measured

    def to_host(self, device_ns: DeviceNs) -> HostNs:
        earliest = super().to_host(device_ns)
        if not self._above.observations:
            return earliest
        return max(earliest, self._latest(device_ns) - int(self._way_ns))

    def _latest(self, device_ns: DeviceNs) -> HostNs:
        return 2 * device_ns - self._above.to_host(device_ns)
