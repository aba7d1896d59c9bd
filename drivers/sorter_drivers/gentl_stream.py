"""Takes frames from a GenTL data stream, without a copy and without holding the GIL."""

import contextlib
import ctypes
from collections import deque
from pathlib import Path
from typing import Any

from sorter.devices.device import library
from sorter_drivers.genicam.features import gone
from sorter_drivers.gentl_producers import errors

TIMEOUT = -1011


class Stream:
    """A buffer that is `kept` stays as it is until `keep` more have been."""

    def __init__(self, device: Any, producer: Path, closing: contextlib.ExitStack) -> None:
        self._gentl, self._closing = library("genicam.gentl", "genicam"), closing
        self._stream = device.create_data_stream()
        self._stream.open(device.data_stream_ids[0])
        self._finally(self._stream.close)
        token = self._stream.register_event(self._gentl.EVENT_TYPE_LIST.EVENT_NEW_BUFFER)
        self._events = self._gentl.EventManagerNewBuffer(token)
        self._finally(self._events.unregister_event)
        # genicam's own wait holds the GIL, so this one call goes to the producer directly.
        self._wait = ctypes.CDLL(str(producer)).EventGetData
        self._wait.argtypes = *[ctypes.c_void_p] * 3, ctypes.c_uint64
        self._event: int | None = int(self._events.handle)
        self._news, self._size = (ctypes.c_void_p * 2)(), ctypes.c_size_t()
        self._buffers: dict[int | None, tuple[Any, bytes]] = {}
        self._kept: deque[Any] = deque()

    def start(self, payload_bytes: int, keep: int, spare: int) -> None:
        gentl, stream = self._gentl, self._stream
        if optional(stream, "defines_payload_size", False):
            payload_bytes = max(stream.payload_size, payload_bytes)
        for n in range(keep + 1 + max(spare, optional(stream, "buffer_announce_min", 0))):
            memory = bytes(payload_bytes)
            buffer = stream.announce_buffer(gentl.BufferToken(memory, n))
            self._finally(stream.revoke_buffer, buffer)
            self._buffers[int(buffer._handle)] = buffer, memory
            if n <= keep:
                self._kept.append(buffer)
            else:
                self.give_back(buffer)
        self._finally(stream.flush_buffer_queue, gentl.ACQ_QUEUE_TYPE_LIST.ACQ_QUEUE_ALL_DISCARD)
        stream.start_acquisition(gentl.ACQ_START_FLAGS_LIST.ACQ_START_FLAGS_DEFAULT, -1)
        self._finally(stream.stop_acquisition, gentl.ACQ_STOP_FLAGS_LIST.ACQ_STOP_FLAGS_KILL)
        self._closing.callback(setattr, self, "_event", None)

    def next(self, timeout_ms: int) -> tuple[Any, bytes] | None:
        """A filled buffer, and its memory. Follow with `kept` or `give_back`."""
        if self._event is None:
            raise gone("it is closed")
        self._size.value = ctypes.sizeof(self._news)
        status = self._wait(self._event, self._news, ctypes.byref(self._size), timeout_ms)
        if status == TIMEOUT:
            return None
        if status:
            raise gone(f"GenTL error {status}")
        return self._buffers[self._news[0]]

    def kept(self, buffer: Any) -> None:
        self._kept.append(buffer)
        self.give_back(self._kept.popleft())

    def give_back(self, buffer: Any) -> None:
        self._stream.queue_buffer(buffer, False)  # not cleared, which would cost as much as a copy

    def _finally(self, step: Any, *arguments: Any) -> None:
        self._closing.callback(quietly, step, *arguments)


def optional(owner: Any, name: str, default: Any) -> Any:
    """A fact that a producer need not give."""
    try:
        fact = getattr(owner, name)
        return fact() if callable(fact) else fact
    except errors():
        return default


def quietly(step: Any, *arguments: Any) -> None:
    """One step of closing. It fails if the camera has gone, and the rest must still be taken."""
    with contextlib.suppress(Exception):
        step(*arguments)
