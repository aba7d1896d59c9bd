"""A simulated or emulated device's end of the simulator's bus."""

import ctypes
import os
import resource
import select
import socket
import threading
import time
from typing import NamedTuple

import msgspec

from sorter.core.units import SECOND, DeviceNs
from sorter.devices.device import DeviceSpec
from sorter.sensing.arrays import Pixels
from sorter.simulator import bus


class Delivery(NamedTuple):
    sequence: int  # 16 bits. The referee knows a reading by it, so it must reach the `Shot`
    data: Pixels  # valid until `spec.keep` more have come
    started_ns: DeviceNs | None
    arrived_ns: int  # the host time at which the hardware would have handed it over


class Feed:
    """Raises `OSError` while the device is unplugged."""

    def __init__(self, spec: DeviceSpec) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.connect(spec.simulator or "")
        gain_db = (spec.frame and spec.frame.gain_db) or 0.0
        self._order(bus.Settings(spec.exposure_ns, gain_db, spec.trigger))
        message, descriptors, _, _ = socket.recv_fds(self._socket, bus.MAX_GREETING_BYTES, 1)
        if not message:
            raise ConnectionError("the simulated device is unplugged")
        self.greeting = msgspec.msgpack.decode(message, type=bus.Greeting)
        self._taken, self._buffers = bus.attach(descriptors[0], self.greeting)
        os.close(descriptors[0])
        self._poller, self._short = select.poll(), False
        self._poller.register(self._socket, select.POLLIN)

    def next(self, timeout_s: float) -> Delivery | None:
        """When the simulator says so, this never returns, or crashes the process."""
        if not self._poller.poll(timeout_s * 1000):
            return None
        notice = self._socket.recv(bus.NOTICE.size)
        if not notice:
            raise ConnectionError("the simulated device is unplugged")
        if notice == bus.HANG:
            threading.Event().wait()
        if notice == bus.CRASH:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        if notice in (bus.NOTHING, bus.SHORT):
            self._short |= notice == bus.SHORT
            return None
        count, sequence, started_ns, arrived_ns = bus.NOTICE.unpack(notice)
        # One with no clock is sent ahead, so that the simulator's own lateness cannot mistime it.
        if (early_ns := arrived_ns - time.monotonic_ns()) > 0:
            time.sleep(early_ns / SECOND)
        self._taken[0] = count + 1
        data = self._buffers[count % len(self._buffers)]
        if self._short:
            data, self._short = data[: len(data) // 2], False
        return Delivery(
            sequence, data, None if started_ns < 0 else DeviceNs(started_ns), arrived_ns
        )

    def clock_ns(self) -> DeviceNs | None:
        greeting = self.greeting
        return bus.device_clock(time.monotonic_ns(), greeting.drift, greeting.clock_offset_ns)

    def trigger(self) -> None:
        self._order(bus.Triggered(time.monotonic_ns()))

    def shutter(self, closed: bool) -> None:
        self._order(bus.Shuttered(time.monotonic_ns(), closed))

    def close(self) -> None:
        self._socket.close()

    def _order(self, order: bus.Order) -> None:
        self._socket.send(msgspec.msgpack.encode(order))
