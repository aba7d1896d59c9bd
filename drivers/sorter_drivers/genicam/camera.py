"""A GenICam camera, but for the library that finds it and carries its frames."""

import contextlib
import itertools
import math
import time
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from sorter.core.units import SECOND, DeviceNs
from sorter.devices.device import Device, DeviceError, DeviceSpec, Shot, options_of
from sorter.sensing.arrays import Pixels
from sorter_drivers.genicam import doubts
from sorter_drivers.genicam.clock import clock_of
from sorter_drivers.genicam.features import Features, said
from sorter_drivers.genicam.options import CameraOptions, tables
from sorter_drivers.genicam.setting import set_up

PROBE_EVERY_S = 0.25  # neither library reports a removal to one who waits for a frame
SPARE_NS, MIN_SPARE, MAX_SPARE_BYTES = SECOND // 4, 4, 64 << 20  # frames that may wait to be read
WHERE_TO_LOOK = (
    "check its cable and power. A USB3 camera needs a udev rule that lets this user write to it; "
    "a GigE camera needs an address in the subnet of the PC's interface, and no firewall between"
)


class Grab(NamedTuple):
    frame_id: int
    ticks: int
    data: Pixels | None  # None if it came incomplete


class GenICamCamera(Device):
    kinds = ("camera", "line_camera")
    triggers = ("free", "eye", "plc", "software")
    takes: ClassVar[type[CameraOptions]] = CameraOptions

    features: Features
    on_usb: bool

    def __init__(self, spec: DeviceSpec) -> None:
        super().__init__(spec)
        assert spec.frame
        self.options = options_of(spec, self.takes)
        self.shape, self.dtype = spec.frame.layout
        self.frame_bytes = math.prod(self.shape) * np.dtype(self.dtype).itemsize
        single_file = spec.triggered and len(spec.lanes) == 1  # its items come slower than frames
        room = MAX_SPARE_BYTES // (2 if single_file else 1)
        spare = min(SPARE_NS // spec.period_ns, room // self.frame_bytes)
        self.spare = max(spare, MIN_SPARE)
        self.has_shutter = self.options.shutter is not None
        self.whole = self.incomplete = 0
        self._probed_s = time.monotonic()
        with contextlib.ExitStack() as self._closing:
            identity = self._connect(self._closing)
            self.settings = identity | set_up(self.features, spec, self.options)
            self._clock = clock_of(self.features, self.options.tick_hz)
            if shutter := self.options.shutter:
                for name in itertools.chain(*tables(shutter.close)):
                    self.features.need(name)
                self._move_shutter(closed=False)  # a crash may have left it closed
            self._start(self._closing)
            self._closing = self._closing.pop_all()

    @abstractmethod
    def _connect(self, closing: contextlib.ExitStack) -> dict[str, str]:
        """Open the camera, and set `features` and `on_usb`. Gives its serial number and model."""

    @abstractmethod
    def _start(self, closing: contextlib.ExitStack) -> None: ...

    @abstractmethod
    def _grab(self, timeout_ms: int) -> Grab | None:
        """Wait with the GIL released."""

    def read(self, timeout_s: float) -> Shot | None:
        now = time.monotonic()
        until = now + timeout_s
        while True:
            grab = self._grab(math.ceil(1000 * min(max(until - now, 0), PROBE_EVERY_S)))
            if grab and grab.data is not None:
                self.whole += 1
                started_ns = self._clock.ns(grab.ticks) if self._clock and grab.ticks else None
                return Shot(grab.frame_id, grab.data, started_ns)
            self.incomplete += grab is not None
            if (now := time.monotonic()) >= self._probed_s + PROBE_EVERY_S:
                self._probed_s = now
                self.features.get("Width")
            if now >= until:
                return None

    def clock_ns(self) -> DeviceNs | None:
        return self._clock.now_ns() if self._clock else None

    def trigger(self) -> None:
        self.features.execute(self.features.need("TriggerSoftware"))

    def shutter(self, closed: bool) -> None:
        self._move_shutter(closed)

    def doubts(self) -> list[DeviceError]:
        found = [
            *doubts.link_doubts(self.features, self.spec, self.frame_bytes),
            *doubts.timing_doubts(self.features, self.spec),
            *(doubts.usb_doubts(self.spare * self.frame_bytes) if self.on_usb else ()),
        ]
        if self.incomplete:
            cause = f"{self.incomplete} of {self.incomplete + self.whole} frames came incomplete"
            remedy = (
                "check the cable, give the camera a port of its own, raise GevSCPD under "
                "`features`, or raise `debounce_us` if its trigger bounces"
            )
            found.append(DeviceError(cause, remedy))
        return found

    def close(self) -> None:
        self._closing.close()

    def _move_shutter(self, closed: bool) -> None:
        if not (shutter := self.options.shutter):
            raise DeviceError("the camera has no shutter", "describe it in the option `shutter`")
        for table in tables(shutter.close if closed else shutter.open):
            for name, value in table.items():
                self.features.write(name, value)

    def _choose(self, cameras: Mapping[str, tuple[str, Any]]) -> tuple[dict[str, str], Any]:
        """`cameras` holds each one's model and the library's own handle, by serial number."""
        serial = self.options.serial
        listed = ", ".join(f"{number} ({model})" for number, (model, _) in cameras.items())
        if not cameras:
            raise DeviceError("no camera was found", WHERE_TO_LOOK)
        if serial is None and len(cameras) > 1:
            raise DeviceError(
                f"several cameras are attached: {listed}", "name one in the option `serial`"
            )
        serial = next(iter(cameras)) if serial is None else serial
        if serial not in cameras:
            raise DeviceError(
                f"no camera has the serial number {serial}; attached: {listed}",
                f"correct the option `serial`, or {WHERE_TO_LOOK}",
            )
        return {"serial": serial, "model": cameras[serial][0]}, cameras[serial][1]

    def _check_rows(self, width_px: int, height_px: int, padding: int) -> None:
        frame = self.spec.frame
        assert frame
        if (width_px, height_px, padding) != (frame.width_px, frame.height_px, 0):
            raise DeviceError(
                f"frames come as {width_px} x {height_px} with {padding} bytes after each row, "
                f"not as {frame.width_px} x {frame.height_px} with none",
                "choose a width that is a multiple of 16, and a single region",
            )


def unopened(serial: str, error: Exception) -> DeviceError:
    return DeviceError(
        f"camera {serial} is busy or may not be opened ({said(error)})",
        "close the vendor's viewer and any other sorter (a GigE camera stays busy for a few "
        f"seconds after a crash); or {WHERE_TO_LOOK}",
    )


def unstarted(error: Exception) -> DeviceError:
    return DeviceError(
        f"the camera does not start ({said(error)})",
        "try it without `features`; on USB3, add usbcore.usbfs_memory_mb=1000 to the kernel's "
        "command line",
    )
