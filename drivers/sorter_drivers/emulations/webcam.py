"""The OpenCV driver over a stand-in for `cv2.VideoCapture`.

Real OpenCV would take frames through a pipe, but with no controls and no timestamps.
"""

from collections.abc import Callable
from typing import Any

import cv2

from sorter.core.units import MS, SECOND, DeviceNs
from sorter.devices.device import DeviceSpec, Shot, options_of
from sorter.sensing.arrays import Pixels
from sorter_drivers.feed import Feed
from sorter_drivers.webcam import ABSENT, BY_ID, Webcam, WebcamOptions

PATHS = ("/dev/video0", str(BY_ID / "usb-Emulated_Webcam-video-index0"))
TO_BGR = {"RGB8": cv2.COLOR_RGB2BGR, "Mono8": cv2.COLOR_GRAY2BGR}
Source = Callable[[float], tuple[Pixels, int] | None]  # from a timeout to a frame and its stamp


class Capture:
    """A webcam with one mode, whose source raises `OSError` once it is unplugged."""

    def __init__(self, source: Source | None, width_px: int, height_px: int, rate: float) -> None:
        self._source, self._opened = source, False
        self._frame: Pixels | None = None
        self.values: dict[int, float] = {
            cv2.CAP_PROP_FRAME_WIDTH: width_px,
            cv2.CAP_PROP_FRAME_HEIGHT: height_px,
            cv2.CAP_PROP_FPS: rate,
        }
        self.fixed = set(self.values)
        self.values |= {
            cv2.CAP_PROP_AUTO_EXPOSURE: 3,
            cv2.CAP_PROP_EXPOSURE: 156,
            cv2.CAP_PROP_AUTO_WB: 1,
            cv2.CAP_PROP_WB_TEMPERATURE: 4000,
        }

    def open(self, path: str, backend: int) -> "Capture":
        self._opened = self._source is not None and path in PATHS
        return self

    def isOpened(self) -> bool:
        return self._opened

    def get(self, control: int) -> float:
        return self.values.get(control, ABSENT)

    def set(self, control: int, value: float) -> bool:
        if control in self.values and control not in self.fixed:
            self.values[control] = value
        return control in self.values

    def grab(self) -> bool:
        try:
            return bool(self.waitAny([self], 10 * SECOND)[0])
        except cv2.error:
            return False

    def waitAny(self, captures: Any, timeout_ns: int) -> tuple[bool, tuple[int, ...]]:
        assert self._source
        try:
            taken = self._source(timeout_ns / SECOND)
        except OSError:
            raise cv2.error("Error is reported for camera stream") from None
        if taken:
            self._frame, self.values[cv2.CAP_PROP_POS_MSEC] = taken[0], taken[1] / MS
        return (True, (0,)) if taken else (False, ())

    def retrieve(self) -> tuple[bool, Pixels | None]:
        return self._frame is not None, self._frame

    def release(self) -> None:
        self._opened = False


class EmulatedWebcam(Webcam):
    clocked = True

    def __init__(self, spec: DeviceSpec) -> None:
        assert spec.frame
        self._lag_ns = round(options_of(spec, WebcamOptions).stamp_lag_ms * MS)
        self._to_bgr, self._sequence = TO_BGR.get(spec.frame.pixel_format), 0
        try:
            self._feed: Feed | None = Feed(spec)
        except OSError:
            self._feed = None
        size, rate = (spec.frame.width_px, spec.frame.height_px), SECOND / spec.period_ns
        self.capture_class = Capture(self._take if self._feed else None, *size, rate).open
        try:
            super().__init__(spec)
        except Exception:
            self._let_go()
            raise

    def read(self, timeout_s: float) -> Shot | None:
        shot = super().read(timeout_s)
        return shot and shot._replace(sequence=self._sequence)  # OpenCV hides V4L2's counter

    def clock_ns(self) -> DeviceNs | None:
        return (self._feed and self._feed.clock_ns()) or super().clock_ns()

    def close(self) -> None:
        super().close()
        self._let_go()

    def _take(self, timeout_s: float) -> tuple[Pixels, int] | None:
        assert self._feed
        if (delivery := self._feed.next(timeout_s)) is None:
            return None
        self._sequence, frame, started_ns, arrived_ns = delivery
        spec = self.spec
        ended_ns = started_ns + spec.exposure_ns if started_ns else arrived_ns - spec.delay_ns
        # A fresh array either way, as from OpenCV: the driver holds on to none of the bus's.
        frame = frame.copy() if self._to_bgr is None else cv2.cvtColor(frame, self._to_bgr)
        return frame, ended_ns + self._lag_ns

    def _let_go(self) -> None:
        if self._feed:
            self._feed.close()
