"""A USB2000+ and a NIRQuest512, as devices of a pyusb backend."""

import errno
import math
import struct
import threading
import time
from array import array
from collections.abc import Callable
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from sorter.core.units import SECOND
from sorter.devices.device import library
from sorter.sensing.arrays import Pixels

IBackend: Any = library("usb.backend", "ocean").IBackend
USBError, USBTimeoutError = attrgetter("USBError", "USBTimeoutError")(library("usb.core", "ocean"))

ENDPOINTS = COMMANDS, REPLIES, SPECTRA = 0x01, 0x81, 0x82
HELD_CYCLES = 2  # that a finished spectrum waits to be asked for; then the detector idles


class Model(NamedTuple):
    product: int
    pixels: int
    dark_pixels: tuple[int, ...]
    unit_ns: int  # of the integration time
    flipped: int  # the bits that are inverted on the wire


USB2000_PLUS = Model(0x101E, 2048, tuple(range(6, 21)), 1000, 0)
NIRQUEST_512 = Model(0x1026, 512, (), 1_000_000, 0x8000)
NONLINEARITY = (0.94, 2.5e-6, -3e-11)


def calibration(model: Model, low_nm: int, high_nm: int) -> list[float]:
    """A cubic from one wavelength to the other, in as many digits as a slot holds."""
    shares = enumerate((1.1, -0.08, -0.02), 1)
    terms = [share * (high_nm - low_nm) / (model.pixels - 1) ** n for n, share in shares]
    return [float(low_nm), *(float(f"{term:.7e}") for term in terms)]


class Spectrometer:
    """`light(end_ns)` gives the counts of the integration that ends then."""

    def __init__(self, model: Model, serial: str, cubic: list[float]) -> None:
        self.model = model
        self.light: Callable[[int], Pixels] = lambda end_ns: np.arange(model.pixels)
        slots: dict[int, object] = {0: serial, 14: len(NONLINEARITY) - 1}
        slots |= dict(enumerate(cubic, 1)) | dict(enumerate(NONLINEARITY, 6))
        self.slots = {slot: str(value).encode() for slot, value in slots.items()}
        self.plugged = self.permitted = True
        self.holder: object | None = None
        self.held_cycles, self.resets, self.commands = HELD_CYCLES, 0, 0
        self.spoil: Callable[[bytes], bytes] = lambda reply: reply
        self.pulses = threading.Semaphore(0)
        self.restart()

    def restart(self) -> None:
        self.integration_ns, self.trigger_mode, self.hung = 10_000_000, 0, False
        self._reply, self._asked, self._ended_ns = b"", False, 0

    def obey(self, command: bytes) -> None:
        self.commands += 1
        code, value = command[0], int.from_bytes(command[1:], "little")
        if code == 0x02:
            self.integration_ns = value * self.model.unit_ns
        elif code == 0x05:
            self._reply = command + self.slots.get(value, b"").ljust(15, b"\0")
        elif code == 0x09:
            self._asked = True
        elif code == 0x0A:
            self.hung |= bool(self.trigger_mode and not value)  # as reported of a Flame-T
            self.trigger_mode = value
        elif code == 0x6B:
            self._reply = struct.pack("<BH", value, 0x2000)
        elif code == 0xFE:
            self._reply = bytes(14) + b"\x80\0"

    def answer(self, endpoint: int, timeout_s: float) -> bytes:
        if endpoint == REPLIES:
            reply, self._reply = self._reply, b""
            return b"" if self.hung else reply
        asked, self._asked = self._asked, False
        if self.hung or not asked or (counts := self.acquire(timeout_s)) is None:
            return b""
        return self.spoil((counts.astype("<u2") ^ self.model.flipped).tobytes() + b"\x69")

    def acquire(self, timeout_s: float) -> Pixels | None:
        if self.trigger_mode and not self.pulses.acquire(timeout=timeout_s):
            return None
        now = time.monotonic_ns()
        self._ended_ns += self.integration_ns
        if self.trigger_mode or now - self._ended_ns > self.held_cycles * self.integration_ns:
            self._ended_ns = now + self.integration_ns
        time.sleep(max(self._ended_ns - now, 0) / SECOND)
        return self.light(self._ended_ns)


class _Descriptor(SimpleNamespace):
    def __getattr__(self, name: str) -> int:
        return 0


class Bus(IBackend):  # type: ignore[misc]
    """Refuses what Linux refuses. Like Linux, it lets anyone reset a device that is in use."""

    def __init__(self, *attached: Spectrometer) -> None:
        self.attached = attached
        self._lock = threading.Lock()

    def enumerate_devices(self) -> list[Spectrometer]:
        return [each for each in self.attached if each.plugged]

    def get_device_descriptor(self, device: Spectrometer) -> Any:
        place = {"bus": 1, "address": self.attached.index(device) + 2}
        product = device.model.product
        return _Descriptor(idVendor=0x2457, idProduct=product, bNumConfigurations=1, **place)

    def get_configuration_descriptor(self, device: Spectrometer, config: int) -> Any:
        return _Descriptor(bNumInterfaces=1, bConfigurationValue=1)

    def get_interface_descriptor(self, device: Spectrometer, face: int, alt: int, _: int) -> Any:
        if face or alt:
            raise IndexError(alt)
        return _Descriptor(bNumEndpoints=len(ENDPOINTS))

    def get_endpoint_descriptor(self, device: Spectrometer, index: int, *_: int) -> Any:
        return _Descriptor(bEndpointAddress=ENDPOINTS[index], bmAttributes=2, wMaxPacketSize=512)

    def open_device(self, device: Spectrometer) -> Any:
        if not device.permitted:
            raise USBError("Access denied (insufficient permissions)", -3, errno.EACCES)
        return SimpleNamespace(device=device)

    def close_device(self, handle: Any) -> None:
        self.release_interface(handle, 0)

    def get_configuration(self, handle: Any) -> int:
        return 1

    def set_configuration(self, handle: Any, value: int) -> None:
        if _present(handle).holder:
            raise USBError("Resource busy", -6, errno.EBUSY)

    def claim_interface(self, handle: Any, face: int) -> None:
        with self._lock:
            self.set_configuration(handle, 1)
            handle.device.holder = handle

    def release_interface(self, handle: Any, face: int) -> None:
        if handle.device.holder is handle:
            handle.device.holder = None

    def reset_device(self, handle: Any) -> None:
        _present(handle).resets += 1
        handle.device.restart()

    def bulk_write(self, handle: Any, endpoint: int, face: int, data: Any, timeout_ms: int) -> int:
        _present(handle).obey(bytes(data))
        return len(data)

    def bulk_read(self, handle: Any, endpoint: int, face: int, into: Any, timeout_ms: int) -> int:
        reply = _present(handle).answer(endpoint, timeout_ms / 1000)[: len(into)]
        _present(handle)
        if not reply:
            raise USBTimeoutError("Operation timed out", -7, errno.ETIMEDOUT)
        into[: len(reply)] = array("B", reply)
        return len(reply)


def _present(handle: Any) -> Spectrometer:
    device: Spectrometer = handle.device
    if not device.plugged:
        raise USBError("No such device (it may have been disconnected)", -4, errno.ENODEV)
    return device


def fitted(wavelengths_nm: list[float]) -> tuple[Model, list[float]]:
    """A model and a grating that cover a range, with the masked pixels below it."""
    low, high = wavelengths_nm[0], wavelengths_nm[-1]
    model = NIRQUEST_512 if high > 1100 else USB2000_PLUS  # where silicon goes blind
    return model, calibration(model, math.floor(low - (high - low) / 50), math.ceil(high) + 1)


def wavelengths(model: Model, cubic: list[float]) -> list[float]:
    pixels = np.arange(model.pixels, dtype=np.float64)
    return list(map(float, np.sum([term * pixels**n for n, term in enumerate(cubic)], axis=0)))
