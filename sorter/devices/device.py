"""What a camera or spectrometer driver must offer. Drivers register under `sorter.devices`."""

from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from sorter.core.units import DeviceNs
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.view import View


class DeviceSpec(Struct, frozen=True, kw_only=True):
    name: str
    station: str
    driver: str
    options: dict[str, Any]
    lanes: tuple[int, ...]  # counted from 0
    exposure_ns: int
    period_ns: int  # between readings; for a triggered camera, the least
    trigger_mm: float | None  # where an item's front edge triggers it; None if it runs free
    delay_ns: int  # from the end of exposure to arrival; times a device that has no clock
    tolerance_ns: int
    keep: int  # a shot's data must stay valid until this many more have been read
    view: View | None  # None for a spectrometer

    @property
    def triggered(self) -> bool:
        return self.trigger_mm is not None


class Shot(NamedTuple):
    sequence: int  # may wrap
    data: Pixels | Floats  # a raw frame, or a calibrated spectrum
    started_ns: DeviceNs | None  # the start of exposure, if the device has a clock


class Device(Protocol):
    """Built from a `DeviceSpec`, in a process of its own. Any exception restarts that process."""

    wavelengths_nm: Floats | None

    def read(self, timeout_s: float) -> Shot | None:
        """Wait for the next frame or spectrum."""

    def clock_ns(self) -> DeviceNs | None:
        """Latch the device's clock, if it has one."""
