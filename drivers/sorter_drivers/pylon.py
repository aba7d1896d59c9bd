"""Basler cameras, through pypylon."""

import contextlib
import itertools
from typing import Any

import numpy as np

from sorter.devices.device import library
from sorter_drivers.genicam.camera import GenICamCamera, Grab, unopened, unstarted
from sorter_drivers.genicam.features import Features, gone


class PylonCamera(GenICamCamera):
    @classmethod
    def attached(cls, options: dict[str, Any]) -> list[dict[str, str]]:
        return cls._described(_every_transport())

    @staticmethod
    def _described(transport: Any) -> list[dict[str, str]]:
        found = _cameras(transport)
        return [{"serial": serial, "model": model} for serial, (model, _) in found.items()]

    def _transport(self) -> Any:
        return _every_transport()

    def _connect(self, closing: contextlib.ExitStack) -> dict[str, str]:
        self._pylon = library("pypylon.pylon", "basler")
        self._error = library("pypylon.genicam", "basler").GenericException
        transport = self._transport()
        identity, info = self._choose(_cameras(transport))
        try:
            self._camera = self._pylon.InstantCamera(transport.CreateDevice(info))
            closing.callback(self._camera.DestroyDevice)
            self._camera.Open()  # which switches triggering off
        except self._error as error:
            raise unopened(identity["serial"], error) from None
        self.on_usb = self._camera.IsUsb()
        self.features = Features(self._camera.GetNodeMap(), str, (self._error,))
        return identity

    def _start(self, closing: contextlib.ExitStack) -> None:
        # Copied, because pylon frees its own buffers whoever still looks at them.
        self._places = itertools.cycle(np.zeros((self.spec.keep + 1, *self.shape), self.dtype))
        try:
            self._camera.MaxNumBuffer.Value = self.spare
            self._camera.StartGrabbing(self._pylon.GrabStrategy_OneByOne)
        except self._error as error:
            raise unstarted(error) from None

    def _grab(self, timeout_ms: int) -> Grab | None:
        try:
            result = self._camera.RetrieveResult(timeout_ms, self._pylon.TimeoutHandling_Return)
        except self._error as error:
            raise gone(error) from None
        try:
            if self._camera.IsCameraDeviceRemoved() or not self._camera.IsGrabbing():
                raise gone("pylon reports it removed")
            if not result.IsValid():
                return None
            if not result.GrabSucceeded():
                return Grab(0, 0, None)
            self._check_rows(result.GetWidth(), result.GetHeight(), result.GetPaddingX())
            place = next(self._places)
            place.reshape(-1)[:] = np.frombuffer(result.GetMemoryView(), self.dtype, place.size)
            return Grab(result.GetBlockID(), result.GetTimeStamp(), place)
        finally:
            result.Release()


def _every_transport() -> Any:
    return library("pypylon.pylon", "basler").TlFactory.GetInstance()


def _cameras(transport: Any) -> dict[str, tuple[str, Any]]:
    found = transport.EnumerateDevices()
    return {info.GetSerialNumber(): (info.GetModelName(), info) for info in found}
