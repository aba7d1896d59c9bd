"""Finds one Ocean Insight spectrometer on USB, and leaves those that are in use alone.

seabreeze's own listing resets every spectrometer, resets each again when its handle is collected,
and sends a multicast. So this lists with pyusb, and hands seabreeze one device at a time.
"""

import contextlib
import errno
import functools
import time
from typing import Any

from sorter.devices.device import DeviceError, library

RULE = "deploy/udev/60-sorter-ocean.rules"
SEARCH_S = 4.0  # a busy one may only be telling another process its serial number
IN_USE, SILENT = "in use", "not answering"


class Unit:
    """One attached device. Its serial number is in its EEPROM, so asking means claiming it."""

    def __init__(self, usb_device: Any) -> None:
        self.usb = usb_device
        self.place = f"{usb_device.bus}-{usb_device.address}"
        self.device: Any = None

    def open(self) -> str:
        """Gives the serial number, or why there is none."""
        self.device = _seabreeze().SeaBreezeDevice(_handle_class()(self.usb))
        util, claimed = library("usb.util", "ocean"), False
        try:
            util.claim_interface(self.usb, 0)  # refused quietly, unlike seabreeze's first request
            util.release_interface(self.usb, 0)
            claimed = True
            self.device.open()
            return str(self.device.serial_number).strip()
        except Exception as error:  # a garbled reply may raise anything
            code = getattr(error, "errno", None)
            busy = code == errno.EBUSY or isinstance(error, _transport().USBTransportDeviceInUse)
            if code == errno.EACCES:
                self.release()
                raise DeviceError(
                    f"no permission to use the spectrometer at USB address {self.place}",
                    f"copy {RULE} to /etc/udev/rules.d, join the group plugdev, and plug it in "
                    "again",
                ) from None
            # One that nobody holds and that does not answer was left waiting for a trigger.
            self.release(reset=claimed and not busy)
            return IN_USE if busy else SILENT

    def release(self, reset: bool = False) -> None:
        if reset:
            with contextlib.suppress(OSError):
                self.usb.reset()
        library("usb.util", "ocean").dispose_resources(self.usb)


def units(backend: Any) -> list[Unit]:
    core, known = library("usb.core", "ocean"), _transport().USBTransport.vendor_product_ids
    try:
        found = core.find(find_all=True, backend=backend)
    except core.NoBackendError:
        raise DeviceError("libusb is not installed", "run: apt install libusb-1.0-0") from None
    return [Unit(each) for each in found if (each.idVendor, each.idProduct) in known]


def claim(serial: str | None, backend: Any) -> Unit:
    """Open, and freshly reset: a process that was killed leaves a trigger mode or half a reply."""
    seen: dict[str, str] = {}
    was_reset, until = False, time.monotonic() + SEARCH_S
    while True:
        attached = units(backend)
        if serial is None and len(attached) > 1:
            raise DeviceError(
                f"{len(attached)} spectrometers are attached",
                "choose one with the option serial; `sorter commission devices` lists them",
            )
        unknown = [s for s in attached if seen.get(s.place, IN_USE) in (IN_USE, SILENT)]
        if not unknown or time.monotonic() > until:
            raise _not_found(serial, [seen.get(each.place, SILENT) for each in attached])
        for unit in unknown:
            answer = seen[unit.place] = unit.open()
            if answer in (IN_USE, SILENT):
                continue
            ours = serial in (None, answer)
            if ours and was_reset:
                return unit
            unit.release(reset=ours)
            if ours:  # a reset may give it another address, so it is looked for again
                was_reset, until = True, time.monotonic() + SEARCH_S
                del seen[unit.place]
                break
        else:
            time.sleep(0.05)


def _not_found(serial: str | None, answers: list[str]) -> DeviceError:
    if not answers:
        return DeviceError("no Ocean Insight spectrometer is attached", "check its USB cable")
    return DeviceError(
        f"no free spectrometer{f' has the serial number {serial!r}' if serial else ''} "
        f"(attached: {', '.join(sorted(answers))})",
        "check the option serial and the USB cable, and close any program that uses it",
    )


def _seabreeze() -> Any:
    return library("seabreeze.pyseabreeze", "ocean")


def _transport() -> Any:
    return library("seabreeze.pyseabreeze.transport", "ocean")


@functools.cache
def _handle_class() -> Any:
    return type("Handle", (_transport().USBTransportHandle,), {"close": lambda self: None})
