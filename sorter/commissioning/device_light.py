"""Judges what a device sees: saturation, darkness, blur and the belt."""

from collections.abc import Iterator, Sequence

import numpy as np

from sorter.commissioning.findings import Finding
from sorter.commissioning.frames import SATURATED, blur_px, levels, sharp_ms
from sorter.config.camera import Camera
from sorter.core.line import Line
from sorter.devices.device import DeviceSpec
from sorter.sensing.arrays import Pixels
from sorter.sensing.background import limits_of
from sorter.sensing.crops import shapes_in
from sorter.sensing.grid import grid_step, sampled
from sorter.sensing.pixels import eight_bit
from sorter.sensing.references import Response
from sorter.sensing.view import View

MOST_SATURATED_PERCENT = 2.0  # of a frame; glints stay under this
DARK_LEVEL = 16
MOST_SATURATED = 0.005  # of a spectrum; hot pixels stay under this
DARK_SHARE = 0.005  # of full scale
EXPOSE = "`sorter commission exposure`"


def blur_findings(camera: Camera, key: str, line: Line) -> Iterator[Finding]:
    speed = line.max_speed / 1000
    if camera.exposure_ms > (longest_ms := sharp_ms(camera, speed, line.min_length_mm)):
        blur = f"{camera.exposure_ms * speed:.2g} mm, or {blur_px(camera, speed):.0f} pixels"
        text = f"blur: at {speed:g} m/s an item moves {blur}, during the exposure"
        remedy = f"set {key}.exposure_ms to {longest_ms:.2g} or less, and add light or gain"
        yield Finding(camera.name, "failed", text, remedy)


def picture_findings(
    spec: DeviceSpec, key: str, line: Line, raw: Sequence[Pixels]
) -> Iterator[Finding]:
    """Items may be passing, so a fault must show in every frame."""
    assert spec.view and spec.frame
    view, pictures = spec.view, [eight_bit(each, spec.frame.pixel_format) for each in raw]
    each = [levels([picture]) for picture in pictures]
    saturated = min(one.saturated_percent for one in each)
    belt = _stated_belt(view)
    unlike = bool(belt) and all(_no_belt(picture, view, line) for picture in pictures)
    seen = np.median(sampled(pictures[-1], view, grid_step(view)).reshape(-1, 3), 0).astype(int)
    if saturated > MOST_SATURATED_PERCENT and max(belt, default=0) < SATURATED:
        text = f"saturation: {saturated:.0f}% of the picture is at full scale"
        yield Finding(spec.name, "failed", text, f"dim the light, or run {EXPOSE}")
    elif max(one.peak for one in each) < DARK_LEVEL or (unlike and 2 * max(seen) < max(belt)):
        # A black belt, as stated, may be all that there is to see.
        text = f"too dark: the belt shows as {seen.tolist()}"
        remedy = f"check the lamp, the lens cap and the iris, or run {EXPOSE}"
        yield Finding(spec.name, "failed" if unlike else "warning", text, remedy)
    elif unlike:
        stated = "its background" if view.background else f"belt_rgb = {list(view.belt_rgb)}"
        text = f"the belt does not match {stated}: it shows as {seen.tolist()}"
        other = f", or set {key}.belt_rgb" * (not view.background)
        remedy = f"clear and clean the belt; then run `sorter commission background`{other}"
        yield Finding(spec.name, "failed", text, remedy)
    else:
        text = f"median level {each[-1].median} of 255, {saturated:g}% saturated"
        yield Finding(spec.name, "ok", text + ", and the belt is as stated" * bool(belt))


def spectrum_findings(
    spec: DeviceSpec, response: Response, raw: Sequence[Pixels]
) -> Iterator[Finding]:
    readings = [spec.counts(each) for each in raw]
    saturated = min(np.mean(each >= response.full_scale) for each in readings)
    peak = max(np.ptp(np.percentile(each, (1, 99))) for each in readings) / response.full_scale
    integrate = "run `sorter commission integration`"
    if saturated > MOST_SATURATED:
        text = f"saturation: {saturated:.0%} of its pixels are at full scale"
        yield Finding(spec.name, "failed", text, f"dim the light, or {integrate}")
    elif peak < DARK_SHARE:
        text = "too dark: it sees no light, which is right only for a black belt"
        remedy = f"check the lamp, the shutter and the fibre, or {integrate}"
        yield Finding(spec.name, "warning", text, remedy)
    else:
        yield Finding(spec.name, "ok", f"the light spans {peak:.0%} of full scale")


def _stated_belt(view: View) -> Sequence[float]:
    if not view.background:
        return view.belt_rgb
    _, low, high = limits_of(view)
    return [float(level) for level in np.median((low / 2 + high / 2).reshape(-1, 3), 0)]


def _no_belt(picture: Pixels, view: View, line: Line) -> bool:
    """Whether what stands out from the belt is, in some lane, longer than items can be."""
    most_mm = min(2 * line.max_length_mm, 0.95 * view.sizes_px()[0] * view.mm_per_px)
    return any(
        np.ptp(view.place(lane, shape.box_px)[0]) > most_mm
        for lane in view.lanes
        for shape in shapes_in(picture, view, lane)
    )
