"""Specs, pictures and a stand-in for the simulator's end of the bus."""

import contextlib
import os
import socket
import tempfile
import threading
import time

import cv2
import msgspec
import numpy as np
import pytest

from sorter.core.formats import FORMATS
from sorter.devices.device import DeviceError, DeviceSpec, Frame
from sorter.sensing import pixels
from sorter.simulator import bus
from tests.lines import ROOT

DATA = ROOT.parent / "shared" / "data"
WAIT_S = 10


def spec(options=(), trigger="eye", size=(64, 48), form="Mono8", frame=(), **more):
    return DeviceSpec(
        **{"exposure_ns": 500_000, "period_ns": 10_000_000, "driver": "genicam"} | more,
        name="top",
        station="top",
        options=dict(options),
        trigger=trigger,
        frame=Frame(width_px=size[0], height_px=size[1], pixel_format=form, **dict(frame)),
    )


def noise(count, size=(64, 48), form="Mono8"):
    """Frames as a camera sends them."""
    shape = (count, size[1], size[0], 3)[: 3 + (FORMATS[form].plain == "RGB8")]
    values = np.random.default_rng(1).integers(0, 1 << FORMATS[form].bits, shape, np.uint16)
    return np.stack([pixels.packed(frame, form) for frame in values])


def photos(count, size):
    """Plums in BGR: photographs where the data sets are at hand, and else drawn."""
    files = sorted((DATA / "african-plums" / "images").glob("*.jpg"))[:count]
    drawn = (
        cv2.circle(np.full((90, 120, 3), 30, np.uint8), (30 + 9 * n, 45), 25, (90, 20, 160), -1)
        for n in range(count)
    )
    return [cv2.resize(photo, size) for photo in [cv2.imread(str(f)) for f in files] or drawn]


def refusal(action, *arguments):
    with pytest.raises(DeviceError) as caught:
        action(*arguments)
    return caught.value


class Bus:
    """Serves one `Feed`."""

    DRIFT, OFFSET_NS = 1e-4, 7_000_000_000

    def __init__(self, frame, clocked=True):
        shape, kind = frame.layout
        offset_ns = self.OFFSET_NS if clocked else None
        self._greeting = bus.Greeting((8, *shape), kind, None, self.DRIFT, offset_ns)
        self._closing, self._sent = contextlib.ExitStack(), 0
        self.path = self._closing.enter_context(tempfile.TemporaryDirectory(dir="/tmp")) + "/bus"
        self._memory = os.memfd_create("bus")
        self._closing.callback(os.close, self._memory)
        os.ftruncate(self._memory, self._greeting.size)
        self._buffers = bus.attach(self._memory, self._greeting)[1]
        self._listener = self._closing.enter_context(
            socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        )
        self._listener.bind(self.path)
        self._listener.listen()
        threading.Thread(target=self._greet, daemon=True).start()

    def _greet(self):
        self.driver = self._closing.enter_context(self._listener.accept()[0])
        self.driver.settimeout(WAIT_S)
        self.order()
        socket.send_fds(self.driver, [msgspec.msgpack.encode(self._greeting)], [self._memory])

    def order(self):
        return msgspec.msgpack.decode(self.driver.recv(1024), type=bus.Order)

    def clock_ns(self):
        return bus.device_clock(time.monotonic_ns(), self.DRIFT, self.OFFSET_NS)

    def send(self, frame, sequence, started_ns=-1):
        self._buffers[self._sent % 8] = frame
        self.driver.send(bus.NOTICE.pack(self._sent, sequence, started_ns, 0))
        self._sent += 1

    def close(self):
        self._closing.close()
