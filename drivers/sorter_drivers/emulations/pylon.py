"""The pylon driver on pylon's emulator, which the simulator feeds.

The emulator has no clock, its trigger lines never fire, and it counts its own frames. So each
delivery is taken by a software trigger, and gets its time and number from the simulator.
"""

import contextlib
from typing import Any

import numpy as np

from sorter.core.units import DeviceNs
from sorter.devices.device import DeviceSpec, Shot
from sorter_drivers.emulations.pylon_camera import Slide, emulator
from sorter_drivers.feed import Feed
from sorter_drivers.genicam.camera import PROBE_EVERY_S
from sorter_drivers.pylon import PylonCamera

PATIENCE_S = 10.0  # for a frame that the emulator has been told to take


class EmulatedPylon(PylonCamera):
    clocked = True

    def __init__(self, spec: DeviceSpec) -> None:
        self._feed: Feed | None = None
        super().__init__(spec)

    def read(self, timeout_s: float) -> Shot | None:
        assert self._feed
        try:
            delivery = self._feed.next(timeout_s)
        except OSError:
            self.features.execute("FirePnPCallback")
            return super().read(2 * PROBE_EVERY_S)
        if delivery is None:
            return super().read(0)
        self._slide.show(delivery.data)
        self._camera.WaitForFrameTriggerReady(int(1000 * PATIENCE_S))
        super().trigger()
        if (shot := super().read(PATIENCE_S)) is None:
            raise TimeoutError("pylon's emulator took no frame")
        return Shot(delivery.sequence, shot.data, delivery.started_ns)

    def clock_ns(self) -> DeviceNs | None:
        assert self._feed
        return self._feed.clock_ns()

    def trigger(self) -> None:
        assert self._feed
        with contextlib.suppress(OSError):  # `read` will find it unplugged
            self._feed.trigger()

    def shutter(self, closed: bool) -> None:
        assert self._feed
        super().shutter(closed)
        with contextlib.suppress(OSError):
            self._feed.shutter(closed)

    @classmethod
    def attached(cls, options: dict[str, Any]) -> list[dict[str, str]]:
        return cls._described(emulator(1))

    def _transport(self) -> Any:
        return emulator(1 if self._feed else 0)

    def _connect(self, closing: contextlib.ExitStack) -> dict[str, str]:
        with contextlib.suppress(OSError):
            self._feed = closing.enter_context(contextlib.closing(Feed(self.spec)))
        return super()._connect(closing)

    def _start(self, closing: contextlib.ExitStack) -> None:
        """The driver has set everything and read it back. Now the emulator is taken over."""
        assert self.spec.frame
        features, blank = self.features, np.zeros(self.shape, self.dtype)
        self._slide = Slide(features, self.spec.frame.pixel_format, blank)
        closing.callback(self._slide.close)
        features.set("TriggerSelector", "FrameStart")
        features.set("TriggerMode", "On")
        features.set("TriggerSource", "Software")
        # The simulator has spent the exposure already, and drawn the region with the gain.
        for name, value in ("OffsetX", 0), ("OffsetY", 0), ("Gain", 0), ("ExposureTimeAbs", 100):
            features.write(name, value)
        features.set("AcquisitionFrameRateEnable", True)
        features.set("AcquisitionFrameRate", 5000)
        super()._start(closing)
