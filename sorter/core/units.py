"""The four scales that the controller lives on.

Belt millimetres and host nanoseconds are the core's own. PLC ticks become millimetres in
`sorter.plc.session`, and a device's nanoseconds become the host's in `ClockFit`, nowhere else.
"""

from typing import NewType, TypeAlias

Mm: TypeAlias = float
HostNs: TypeAlias = int  # the PC's monotonic clock
Ticks = NewType("Ticks", int)
DeviceNs = NewType("DeviceNs", int)

MS = 1_000_000
SECOND = 1_000_000_000
MINUTE_NS = 60 * SECOND
HOUR_NS = 60 * MINUTE_NS
DAY_NS = 24 * HOUR_NS


def unwrap(wrapped: int, near: int, bits: int) -> int:
    """The whole number closest to `near` whose low bits are `wrapped`."""
    half = 1 << (bits - 1)
    return near + ((wrapped - near + half) & (2 * half - 1)) - half
