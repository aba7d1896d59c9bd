"""A device's spec, and the simulator's end of its bus, without a line around them."""

import contextlib
import os
import select
import socket
import tempfile
import threading
import time

import msgspec
import numpy as np

from sorter.core.units import MS
from sorter.devices.device import DeviceSpec, Frame
from sorter.devices.opening import driver_of
from sorter.simulator import bus

BUFFERS = 64
CLOCK_OFFSET_NS = 7_000_000_000_123
FIRST_SEQUENCE = 65_500


def spectrometer(driver, **changes):
    times = {"exposure_ns": 10 * MS, "period_ns": 10 * MS, "delay_ns": MS, "tolerance_ns": 2 * MS}
    return DeviceSpec(**{"name": "nir", "station": "nir", "driver": driver} | times | changes)


def camera(driver, pixel_format="BGR8", size=(160, 120), **changes):
    frame = Frame(width_px=size[0], height_px=size[1], pixel_format=pixel_format)
    return spectrometer(
        driver, **{"frame": frame, "exposure_ns": 2 * MS, "period_ns": 20 * MS} | changes
    )


def shots(device, count):
    found, until = [], time.monotonic() + 30
    while len(found) < count:
        assert time.monotonic() < until, f"only {len(found)} readings came"
        found += filter(None, [device.read(0.25)])
    return found


class Fed:
    """`spec` leads to it. Each reading's content follows from its sequence."""

    def __init__(self, spec, wavelengths_nm=(400.0, 700.0, 1000.0)):
        self._folder = tempfile.TemporaryDirectory(dir="/tmp")
        paths = {"simulator": f"{self._folder.name}/bus", "state": self._folder.name}
        self.spec = msgspec.structs.replace(spec, **paths)
        driver, self.detector = driver_of(self.spec), bus.Detector(list(wavelengths_nm), None)
        if hasattr(driver, "detector"):
            self.detector = driver.detector(list(wavelengths_nm))
        pixels, response = msgspec.structs.astuple(self.detector)
        spectrum = (len(pixels),), "uint16" if response else "float32"
        shape, kind = spec.frame.layout if spec.frame else spectrum
        offset = CLOCK_OFFSET_NS if getattr(driver, "clocked", True) else None
        self._greeting = bus.Greeting(
            (BUFFERS, *shape), kind, None if spec.frame else pixels, 0.0, offset, response
        )
        self.started, self._unplugged = {}, threading.Event()
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(self.spec.simulator)
        self._listener.listen()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.unplug()
        self._folder.cleanup()

    def unplug(self):
        self._unplugged.set()
        self._thread.join()
        self._listener.close()

    def data(self, sequence):
        shape, kind = self._greeting.shape[1:], self._greeting.dtype
        rng = np.random.default_rng(sequence)
        if kind == "float32":
            return rng.random(shape, np.float32)
        return rng.integers(np.iinfo(kind).max, size=shape, dtype=kind)

    def _serve(self):
        while not self._unplugged.is_set():
            if select.select([self._listener], [], [], 0.02)[0]:
                with self._listener.accept()[0] as driver, contextlib.suppress(ConnectionError):
                    self._deliver(driver)

    def _deliver(self, driver):
        spec, memory = self.spec, os.memfd_create("fed")
        os.ftruncate(memory, self._greeting.size)
        taken, buffers = bus.attach(memory, self._greeting)
        socket.send_fds(driver, [msgspec.msgpack.encode(self._greeting)], [memory])
        os.close(memory)
        count, turn, start_ns = 0, 0, time.monotonic_ns()
        while not self._unplugged.is_set():
            if spec.triggered:
                if not select.select([driver], [], [], 0.02)[0]:
                    continue
                if not (order := driver.recv(4096)):
                    return
                if not isinstance(msgspec.msgpack.decode(order, type=bus.Order), bus.Triggered):
                    continue
                start_ns = time.monotonic_ns()
            turn, start_ns = turn + 1, start_ns + spec.period_ns * (not spec.triggered)
            time.sleep(max(start_ns - time.monotonic_ns(), 0) / 1e9)
            if count - taken[0] >= BUFFERS // 2:
                driver.send(bus.NOTHING)
                continue
            sequence = (FIRST_SEQUENCE + turn) % 65536
            buffers[count % BUFFERS] = self.data(sequence)
            stamp = self.started[sequence] = bus.device_clock(
                start_ns, 0.0, self._greeting.clock_offset_ns
            )
            arrival_ns = start_ns + spec.exposure_ns + spec.delay_ns
            driver.send(bus.NOTICE.pack(count, sequence, stamp or -1, arrival_ns))
            count += 1
