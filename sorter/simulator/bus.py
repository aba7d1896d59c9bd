"""How the simulator hands readings to a simulated or emulated device, as a camera's bus would.

On connecting, the device gets a `Greeting` and a shared-memory descriptor. The memory holds the
count of readings that the device has taken, then the buffers. Each `NOTICE` fills one buffer.
"""

import math
import mmap
import struct

import msgspec
import numpy as np
from numpy.typing import NDArray

from sorter.core.agenda import Agenda
from sorter.core.units import DeviceNs
from sorter.sensing.arrays import Pixels
from sorter.sensing.references import Response

# Count of readings sent before, sequence, device time or -1, and the host time of its arrival.
NOTICE = struct.Struct("qqqq")
NOTHING, HANG, CRASH = b"-", b"h", b"c"  # in place of a notice
SHORT = b"s"  # before a notice: only the first half of that reading came
EDGE = struct.Struct("qq")  # of an eye on the PC: when, and +1 or -1 for a shadow's start or end
HEADER_BYTES = 64
MAX_GREETING_BYTES = 1 << 18


class Greeting(msgspec.Struct):
    shape: tuple[int, ...]  # buffers first
    dtype: str
    wavelengths_nm: list[float] | None
    drift: float
    clock_offset_ns: int | None
    response: Response | None = None  # if its spectra are counts

    @property
    def size(self) -> int:
        return HEADER_BYTES + math.prod(self.shape) * np.dtype(self.dtype).itemsize


class Settings(msgspec.Struct, tag=True):
    """The device's first message, as it was set up."""

    exposure_ns: int
    gain_db: float
    trigger: str


class Triggered(msgspec.Struct, tag=True):
    at_ns: int


class Shuttered(msgspec.Struct, tag=True):
    at_ns: int
    closed: bool


Order = Settings | Triggered | Shuttered


class Detector(msgspec.Struct, frozen=True):
    """The pixels that an emulated spectrometer has."""

    wavelengths_nm: list[float]
    response: Response | None


def attach(descriptor: int, greeting: Greeting) -> tuple[NDArray[np.int64], Pixels]:
    """The driver's count, and the buffers."""
    memory = mmap.mmap(descriptor, greeting.size, flags=mmap.MAP_SHARED | mmap.MAP_POPULATE)
    buffers = np.frombuffer(memory, greeting.dtype, offset=HEADER_BYTES).reshape(greeting.shape)
    return np.frombuffer(memory, np.int64, 1), buffers


def device_clock(time_ns: int, drift: float, offset_ns: int | None) -> DeviceNs | None:
    return None if offset_ns is None else DeviceNs(time_ns + int(time_ns * drift) + offset_ns)


class Edges:
    """An eye's level, from edges that are known ahead of their time."""

    def __init__(self) -> None:
        self._coming: Agenda[int] = Agenda()
        self._shadows = 0

    def add(self, time_ns: int, change: int) -> None:
        self._coming.add(time_ns, change)

    def blocked(self, now: int) -> bool:
        while self._coming.next_at <= now:
            self._shadows += self._coming.pop()
        return self._shadows > 0
