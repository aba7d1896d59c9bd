"""The GenTL driver on our own producer, which serves given frames round and round by itself."""

from msgspec.structs import replace

from sorter.devices.device import DeviceSpec
from sorter.sensing.arrays import Pixels
from sorter_drivers.emulations.gentl_camera import FakeCamera
from sorter_drivers.gentl import GenTlCamera


class ReelCamera(GenTlCamera):
    def __init__(self, spec: DeviceSpec, frames: Pixels) -> None:
        self._fake = FakeCamera()
        self.load = self._fake.load
        self.load(frames)
        super().__init__(replace(spec, options=self._fake.options))

    def close(self) -> None:
        super().close()
        self._fake.close()
