"""A webcam through OpenCV's V4L2 backend, or a video file in its place."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import cv2
from msgspec import Meta

from sorter.core.units import MS, SECOND, DeviceNs
from sorter.devices.device import Device, DeviceError, DeviceSpec, Options, Shot, options_of
from sorter.sensing.arrays import Pixels
from sorter_drivers.video_file import VideoFile

BY_ID = Path("/dev/v4l/by-id")
CONVERSIONS = {"BGR8": None, "RGB8": cv2.COLOR_BGR2RGB, "Mono8": cv2.COLOR_BGR2GRAY}
ABSENT = -1  # what OpenCV reads from a control that the camera lacks
MANUAL = 1  # V4L2_EXPOSURE_MANUAL
EXPOSURE_UNIT_NS = MS // 10
USUAL_KELVIN = 4600
SETTLING_FRAMES = 3  # that a camera may take to act on a control
MAX_AGE_NS = 60 * SECOND
CONTROLS = "`v4l2-ctl --list-ctrls` shows what it allows"
Level = Annotated[int, Meta(ge=0, le=65535)]
PathText = Annotated[str, Meta(pattern="^[^\0]+$")]


class WebcamOptions(Options, frozen=True):
    device: PathText | Annotated[int, Meta(ge=0, le=255)] | None = None
    file: PathText | None = None
    fourcc: Annotated[str, Meta(pattern="^[ -~]{4}$")] = "MJPG"  # USB 2 is too slow for raw 720p
    white_balance_k: Level | None = None
    focus: Level | None = None
    gain: Level | None = None
    stamp_lag_ms: Annotated[float, Meta(ge=0, le=1000)] = 0.0

    def __post_init__(self) -> None:
        if self.file and self.device is not None:
            raise ValueError("give either device or file")


class Webcam(Device):
    kinds = ("camera",)
    takes = WebcamOptions
    capture_class: Any = cv2.VideoCapture

    def __init__(self, spec: DeviceSpec) -> None:
        super().__init__(spec)
        assert spec.frame
        frame, options, self._count = spec.frame, options_of(spec, WebcamOptions), 0
        if frame.pixel_format not in CONVERSIONS:
            cause = f"OpenCV gives no {frame.pixel_format}"
            raise DeviceError(cause, f"set pixel_format to one of {', '.join(CONVERSIONS)}")
        if frame.left_px or frame.top_px or frame.gain_db:
            cause = "a webcam has no left_px, top_px or gain_db"
            raise DeviceError(cause, "remove them; the option gain takes the camera's own units")
        self._conversion = CONVERSIONS[frame.pixel_format]
        self._source = (
            VideoFile(Path(spec.folder, options.file), spec.exposure_ns)
            if options.file
            else _Camera(spec, options, self.capture_class, self.clock_ns)
        )
        capture = self._source.capture
        size = [int(capture.get(p)) for p in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)]
        rate = capture.get(cv2.CAP_PROP_FPS)
        gives = f"{size[0]} x {size[1]} at {rate:.4g} frames a second"
        if size != [frame.width_px, frame.height_px] or not (
            0.98 < rate * spec.period_ns / SECOND < 1.02
        ):
            capture.release()
            raise DeviceError(
                f"it gives {gives}, not {frame.width_px} x {frame.height_px} at "
                f"{SECOND / spec.period_ns:.4g}",
                "set width_px, height_px and frames_per_s to that"
                + ("" if options.file else ", or to a mode from `v4l2-ctl --list-formats-ext`"),
            )
        self.settings = {"mode": gives} | self._source.settings

    def read(self, timeout_s: float) -> Shot | None:
        if (taken := self._source.next(timeout_s)) is None:
            return None
        frame, started_ns = taken
        self._count += 1
        data = frame if self._conversion is None else cv2.cvtColor(frame, self._conversion)
        return Shot(self._count, data, DeviceNs(started_ns))

    def clock_ns(self) -> DeviceNs | None:
        return DeviceNs(time.monotonic_ns())  # which the kernel stamps each buffer with

    def doubts(self) -> list[DeviceError]:
        return self._source.doubts

    def close(self) -> None:
        self._source.capture.release()

    @classmethod
    def attached(cls, options: dict[str, Any]) -> list[dict[str, str]]:
        return [{"device": str(path)} for path in sorted(BY_ID.glob("*-index0"))]


class _Camera:
    def __init__(
        self, spec: DeviceSpec, options: WebcamOptions, capture_class: Any, clock: Callable[[], Any]
    ) -> None:
        device = options.device or 0
        self._path = f"/dev/video{device}" if isinstance(device, int) else device
        self._clock, self._lag_ns = clock, spec.exposure_ns + round(options.stamp_lag_ms * MS)
        self.settings: dict[str, str] = {}
        self.doubts: list[DeviceError] = []
        self.capture = capture_class(str(Path(spec.folder, self._path)), cv2.CAP_V4L2)
        try:
            self._start(spec, options)
            self._lock(spec, options)
        except Exception:
            self.capture.release()
            raise
        self._settled_ns = clock() + SETTLING_FRAMES * spec.period_ns
        if isinstance(device, int) and len(Webcam.attached({})) > 1:
            cause = "it is chosen by a number, which another camera may get at the next start"
            self.doubts.append(DeviceError(cause, f"set the option device to its path in {BY_ID}"))

    def next(self, timeout_s: float) -> tuple[Pixels, int] | None:
        """A frame that has waited in the queue still has the time at which it was taken."""
        capture, until = self.capture, time.monotonic() + timeout_s
        while True:
            wait_ns = max(int((until - time.monotonic()) * SECOND), 1)  # 0 would be for ever
            try:
                if not len(capture.waitAny([capture], wait_ns)[1]):
                    return None
            except cv2.error:
                raise DeviceError(f"{self._path} has gone", "check its USB cable") from None
            stamp_ns = round(capture.get(cv2.CAP_PROP_POS_MSEC) * MS)
            if not -SECOND < self._clock() - stamp_ns < MAX_AGE_NS:
                cause = f"{self._path} does not stamp its frames with CLOCK_MONOTONIC"
                raise DeviceError(cause, "load uvcvideo without its option clock")
            whole, frame = capture.retrieve()  # not whole: a JPEG that was damaged on the way
            if whole and stamp_ns - self._lag_ns >= self._settled_ns:
                return frame, stamp_ns - self._lag_ns
            if time.monotonic() >= until:
                return None

    def _start(self, spec: DeviceSpec, options: WebcamOptions) -> None:
        assert spec.frame
        capture, path = self.capture, Path(spec.folder, self._path)
        if not capture.isOpened():
            if path.exists() and not os.access(path, os.R_OK | os.W_OK):
                raise DeviceError(f"no permission to use {path}", "join the group video")
            found = ", ".join(each["device"] for each in Webcam.attached({})) or "none"
            raise DeviceError(
                f"no free webcam is at {path} (attached: {found})",
                "check the option device and the USB cable, and close any program that uses it",
            )
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*options.fourcc))
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, spec.frame.width_px)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, spec.frame.height_px)
        capture.set(cv2.CAP_PROP_FPS, SECOND / spec.period_ns)
        # Before the controls are set, since some cameras reset them as the stream starts.
        if not capture.grab():
            raise DeviceError(
                f"{path} sends no frames",
                "close any program that uses it, and give it a USB port of its own",
            )
        capture.retrieve()

    def _lock(self, spec: DeviceSpec, options: WebcamOptions) -> None:
        def has(control: int) -> bool:
            return bool(self.capture.get(control) != ABSENT)

        kelvin, exposure = options.white_balance_k, round(spec.exposure_ns / EXPOSURE_UNIT_NS)
        if kelvin is None and has(cv2.CAP_PROP_WB_TEMPERATURE):
            kelvin = USUAL_KELVIN  # or it would stay wherever the automatic had left it
        controls = [
            ("automatic exposure", cv2.CAP_PROP_AUTO_EXPOSURE, MANUAL),
            ("exposure, in tenths of a ms", cv2.CAP_PROP_EXPOSURE, exposure),
            *[("automatic white balance", cv2.CAP_PROP_AUTO_WB, 0)] * has(cv2.CAP_PROP_AUTO_WB),
            ("white_balance_k", cv2.CAP_PROP_WB_TEMPERATURE, kelvin),
            *[("automatic focus", cv2.CAP_PROP_AUTOFOCUS, 0)] * has(cv2.CAP_PROP_AUTOFOCUS),
            ("focus", cv2.CAP_PROP_FOCUS, options.focus),
            ("gain", cv2.CAP_PROP_GAIN, options.gain),
        ]
        for _, control, value in controls:
            if value is not None:
                self.capture.set(control, value)
        for name, control, value in controls:
            if (held := int(self.capture.get(control))) != ABSENT:
                self.settings[name] = str(held)
            if value is None and held != ABSENT:
                cause = f"its {name} stays wherever it was left, now {held}"
                self.doubts.append(DeviceError(cause, f"set the option {name}"))
            elif value not in (None, held):
                state = "has no such control" if held == ABSENT else f"holds {held}"
                raise DeviceError(
                    f"{name} cannot be locked at {value}: the camera {state}",
                    f"give another value, or use another camera; {CONTROLS}",
                )
