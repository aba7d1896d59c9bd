"""A device's frames or counts as delivered, on their way to the trace."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from sorter.core.readings import Window
from sorter.sensing.slots import Slots

FOREVER_NS = 1 << 62
ROOM_PER_SHOT = 256  # bytes, besides its data


class RawShot(msgspec.Struct, gc=False):
    sequence: int  # the device's
    start_ns: int  # monotonic, and widened by the device's timing tolerance
    end_ns: int
    type: str  # numpy's name
    shape: tuple[int, ...]
    data: memoryview


class Raw(msgspec.Struct, gc=False):
    """All that lay in one window."""

    item: int
    view: str
    attempt: int
    device: str
    pixel_format: str | None
    shots: list[RawShot]


_encode = msgspec.msgpack.Encoder().encode
unpack_raw = msgspec.msgpack.Decoder(Raw).decode


def pack_raw(window: Window, pixel_format: str | None, readings: Iterable[Any]) -> bytes:
    """`readings` are those of a device's ring."""
    shots = []
    for sequence, start_ns, end_ns, _, data in readings:
        plain = np.ascontiguousarray(data, data.dtype.newbyteorder("<"))
        about = plain.dtype.name, plain.shape, plain.data
        shots.append(RawShot(int(sequence), int(start_ns), int(end_ns), *about))
    raw = Raw(window.item, window.station, window.attempt, window.device, pixel_format, shots)
    return _encode(raw)


class RawSlots(Slots):
    """The second ring in a device's shared memory. The recorder says when it is wanted."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, Slots(descriptor).end)

    def want(self, until_ns: int) -> None:
        self._prefix[3] = until_ns

    def offer(self, window: Window, pixel_format: str | None, readings: Iterable[Any]) -> None:
        if window.start_ns >= self._prefix[3]:
            return
        packed = np.frombuffer(pack_raw(window, pixel_format, readings), np.uint8)
        # One that does not fit goes as an empty one, so that it is counted.
        self.put(packed[: len(packed) * (len(packed) <= self._bodies.shape[1])].reshape(1, -1, 1))

    def take(self) -> tuple[list[bytes], int]:
        """Those since the last call, by any process, and how many others were lost."""
        first, last = int(self._prefix[4]) + 1, int(self._prefix[2])
        found = [self.get(each) for each in range(max(first, last - self._count + 1), last + 1)]
        if found and found[-1] is None:
            last -= 1  # it is being written
        self._prefix[4] = last
        taken = [each.tobytes() for each in found if each is not None and each.size]
        return taken, last + 1 - first - len(taken)
