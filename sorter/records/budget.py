"""Chooses the items whose readings the trace has room for."""

from sorter.core.units import HOUR_NS, HostNs

BURST_HOURS = 1 / 60
THINNING = 0.1  # the last part of the burst, over which fewer and fewer are chosen
ROOT_2 = 2**0.5


class Budget:
    """By an item's number alone, so that the chosen are a fair sample.

    Taking each item that there is just room for would favour the first in a report from the PLC,
    whose order follows lanes and exits.
    """

    def __init__(self, gb_per_hour: float) -> None:
        self._per_ns = gb_per_hour * 1e9 / HOUR_NS
        self._left = self._most = gb_per_hour * 1e9 * BURST_HOURS
        self._now = 0

    def chooses(self, item: int, now: HostNs) -> bool:
        if now > self._now:
            self._left = min(self._left + (now - self._now) * self._per_ns, self._most)
            self._now = now
        return item * ROOT_2 % 1 * THINNING * self._most < self._left

    def spend(self, size: int) -> None:
        self._left -= size
