"""Plays a video file at its own rate, over and over, as a camera would deliver it."""

import time
from pathlib import Path

import cv2

from sorter.core.units import MS, SECOND
from sorter.devices.device import DeviceError
from sorter.sensing.arrays import Pixels

QUEUED_FRAMES = 4  # a reader that falls further behind loses frames


class VideoFile:
    def __init__(self, path: Path, exposure_ns: int) -> None:
        self._path, self._exposure_ns = path.absolute(), exposure_ns
        self.settings = {"file": path.name}
        self.doubts = [DeviceError(f"it plays {path.name}", "to sort, give the option device")]
        self._rewind()
        self._period_ns = int(SECOND / max(self.capture.get(cv2.CAP_PROP_FPS), 0.01))
        self._origin_ns = self._started_ns = time.monotonic_ns()

    def next(self, timeout_s: float) -> tuple[Pixels, int] | None:
        until_ns = time.monotonic_ns() + int(timeout_s * SECOND)
        while True:
            started_ns, due_ns = self._started_ns, self._started_ns + self._exposure_ns
            time.sleep(max(min(due_ns, until_ns) - time.monotonic_ns(), 0) / SECOND)
            if due_ns > until_ns:
                return None
            queued = time.monotonic_ns() - due_ns < QUEUED_FRAMES * self._period_ns
            whole, frame = self.capture.retrieve() if queued else (False, None)
            self._advance()
            if whole and frame is not None:
                return frame, started_ns
            if time.monotonic_ns() >= until_ns:
                return None

    def _advance(self) -> None:
        usual_ns = self._started_ns + self._period_ns
        if not self.capture.grab():
            self._rewind()
            self._origin_ns = usual_ns
        shown_ns = self._origin_ns + round(self.capture.get(cv2.CAP_PROP_POS_MSEC) * MS)
        self._started_ns = shown_ns if shown_ns > self._started_ns else usual_ns

    def _rewind(self) -> None:
        if not self._path.is_file():
            raise DeviceError(f"{self._path} is no file", "check the option file")
        self.capture = cv2.VideoCapture(str(self._path), cv2.CAP_FFMPEG)
        if not self.capture.grab():
            cause = f"{self._path} is no video that OpenCV can read"
            raise DeviceError(cause, "check that it is whole and readable, or convert it to MP4")
