"""Any GenICam camera, GigE or USB3, through harvesters and its maker's GenTL producer."""

import contextlib
import functools
import re
from typing import Any

import msgspec
import numpy as np

from sorter.devices.device import DeviceError, DeviceWarning, library
from sorter_drivers.genicam.camera import GenICamCamera, Grab, unopened, unstarted
from sorter_drivers.genicam.features import Features, gone
from sorter_drivers.genicam.options import CameraOptions
from sorter_drivers.gentl_producers import cameras, errors, producers
from sorter_drivers.gentl_stream import Stream, optional, quietly


class GenTlOptions(CameraOptions, frozen=True):
    producer: str | None = None


class GenTlCamera(GenICamCamera):
    takes = GenTlOptions
    options: GenTlOptions

    @classmethod
    def attached(cls, options: dict[str, Any]) -> list[dict[str, str]]:
        paths = producers(msgspec.convert(options, GenTlOptions).producer, ".")
        with contextlib.ExitStack() as closing:
            return [
                {"serial": serial, "model": model, "producer": str(path)}
                for serial, (model, (path, _)) in cameras(paths, closing).items()
            ]

    def doubts(self) -> list[DeviceError]:
        found = super().doubts()
        if "mvgentl" in self._producer.name.lower() and not re.search(
            "balluff|matrix", self._vendor, re.IGNORECASE
        ):
            cause = "Balluff's producer spoils the frames of others' cameras once its trial ends"
            found.append(DeviceWarning(cause, "license it, or use the camera maker's own producer"))
        return found

    def _connect(self, closing: contextlib.ExitStack) -> dict[str, str]:
        core, gentl = library("harvesters.core", "genicam"), library("genicam.gentl", "genicam")
        self._errors = errors()
        paths = producers(self.options.producer, self.spec.folder)
        identity, (self._producer, info) = self._choose(cameras(paths, closing))
        # Not by `Harvester.create`. That takes over SIGINT, and asks a device for its description
        # before opening it, which Hikrobot's USB producer does not survive on Python 3.11.
        try:
            self._vendor, self.on_usb = info.vendor, info.tl_type == "U3V"
            self._device = info.create_device()
            self._device.open(gentl.DEVICE_ACCESS_FLAGS_LIST.DEVICE_ACCESS_EXCLUSIVE)
            closing.callback(quietly, self._device.close)
            self._remote = core.RemoteDevice(module=self._device)
            closing.callback(quietly, self._remote.node_map.disconnect)
            self.features = Features(self._remote.node_map, _spelled, self._errors)
        except self._errors as error:
            raise unopened(identity["serial"], error) from None
        # After a crash it may still be sending, with its features locked.
        with contextlib.suppress(DeviceError):
            self._stop()
        return identity

    def _start(self, closing: contextlib.ExitStack) -> None:
        self._offset: int | None = None
        payload_bytes = max(self.features.get("PayloadSize") or 0, self.frame_bytes)
        try:
            self._stream = Stream(self._device, self._producer, closing)
            self._stream.start(payload_bytes, self.spec.keep, self.spare)
        except self._errors as error:
            raise unstarted(error) from None
        closing.callback(quietly, self._stop)
        self.features.prefer("TLParamsLocked", 1)
        self.features.write("AcquisitionStart", True)

    def _stop(self) -> None:
        try:
            self.features.write("AcquisitionStop", True)
        finally:
            self.features.prefer("TLParamsLocked", 0)

    def _grab(self, timeout_ms: int) -> Grab | None:
        if (filled := self._stream.next(timeout_ms)) is None:
            return None
        buffer, memory = filled
        try:
            # The rest of a short frame is an older one's, whatever the producer calls it.
            if (
                not buffer.is_complete()
                or 0 < optional(buffer, "size_filled", 0) < self.frame_bytes
            ):
                self._stream.give_back(buffer)
                return Grab(0, 0, None)
            if self._offset is None:
                self._offset = self._first_offset(buffer)
            data = np.ndarray(self.shape, self.dtype, memory, self._offset)
            frame_id = optional(buffer, "frame_id", self.whole)
            ticks = optional(buffer, "timestamp", 0) if self._clock else 0
            self._stream.kept(buffer)
        except self._errors as error:
            raise gone(error) from None
        return Grab(frame_id, ticks, data)

    def _first_offset(self, buffer: Any) -> int:
        frame = self.spec.frame
        assert frame
        self._check_rows(
            optional(buffer, "width", frame.width_px),
            optional(buffer, "height", frame.height_px),
            optional(buffer, "padding_x", 0),
        )
        return int(optional(buffer, "image_offset", 0))


@functools.cache
def _spelled(name: str) -> str:
    """GetValue as get_value. Most getters are properties, without the `get`."""
    words = re.sub("(?<=.)([A-Z])", r"_\1", name).lower()
    return words if name in ("GetAccessMode", "GetValue") else words.removeprefix("get_")
