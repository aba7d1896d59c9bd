"""Takes frames from a camera outside the daemon, and says how well they are exposed."""

import contextlib
import math
import time
from collections.abc import Generator, Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from sorter.config.camera import Camera
from sorter.core.units import SECOND
from sorter.devices.device import DeviceError, DeviceSpec
from sorter.devices.opening import open_device
from sorter.sensing.arrays import Pixels
from sorter.sensing.pixels import eight_bit

SILENT_S = 5.0
SATURATED = 250  # some cameras clip a little under 255
GLINTS = 0.002  # this share of a frame may be brighter than its `peak`
MAX_BLUR_PX = 2.0
MAX_BLUR_SHARE = 1 / 64  # of the smallest item: a pixel of a small model's photo


class Levels(NamedTuple):
    median: int  # of 255
    peak: int
    saturated_percent: float


def frames(spec: DeviceSpec, seconds: float, least: int = 1) -> Generator[Pixels, None, None]:
    """Runs the camera free for so long, and for `least` frames. Each holds until the next.

    They are in the view's 8-bit format. Whatever goes wrong is a `DeviceError`.
    """
    assert spec.frame
    free = msgspec.structs.replace(spec, trigger="free")
    patience_s = SILENT_S + 2 * spec.period_ns / SECOND
    try:
        with contextlib.closing(open_device(free)) as device:
            count, end, silent_at = 0, math.inf, time.monotonic() + patience_s
            while count < least or time.monotonic() < end:
                if (shot := device.read(0.25)) is None:
                    if time.monotonic() > silent_at:
                        cause = f"no frame came in {patience_s:.0f} s"
                        raise DeviceError(cause, "check its cable, and run `sorter doctor`")
                    continue
                if shot.data.shape != spec.frame.layout[0]:
                    cause = f"its frames have the shape {shot.data.shape}"
                    raise DeviceError(cause, "correct width_px, height_px or pixel_format")
                count, end = count + 1, min(end, time.monotonic() + seconds)
                yield eight_bit(np.asarray(shot.data), spec.frame.pixel_format)
                silent_at = time.monotonic() + patience_s
    except OSError as error:
        raise DeviceError(str(error), "check that it is plugged in") from None


def levels(pictures: Iterable[Pixels]) -> Levels:
    """The usual median, and the peak and saturation of the brightest frame."""
    each = []
    for picture in pictures:
        # An odd step meets every colour of a Bayer cell.
        step = round(math.sqrt(picture.size / 50_000)) | 1
        values = picture[::step, ::step]
        median, peak = np.quantile(values, (0.5, 1 - GLINTS), method="lower")
        each.append((median, peak, 100 * np.mean(values >= SATURATED)))
    medians, peaks, saturated = zip(*each, strict=True)
    return Levels(int(np.median(medians)), int(max(peaks)), round(float(max(saturated)), 2))


def blur_px(camera: Camera, speed_m_s: float) -> float:
    return camera.exposure_ms * speed_m_s / camera.mm_per_px


def sharp_ms(camera: Camera, speed_m_s: float, min_length_mm: float) -> float:
    """The longest exposure whose blur is too little to matter."""
    return max(MAX_BLUR_PX * camera.mm_per_px, MAX_BLUR_SHARE * min_length_mm) / speed_m_s
