"""Turns a station file's camera into its view of the belt."""

from pathlib import Path

from sorter.config.camera import Camera
from sorter.config.sensor import Device
from sorter.core.formats import FORMATS
from sorter.sensing.view import View


def view_of(camera: Camera, device: Device, folder: Path, min_length_mm: float) -> View:
    """`folder` is the station file's."""
    return View(
        width_px=camera.width_px,
        height_px=camera.height_px,
        pixel_format=FORMATS[camera.pixel_format].plain,
        mm_per_px=camera.mm_per_px,
        travel=camera.travel,
        lanes=tuple(lane - 1 for lane in device.lanes),
        belt_rgb=tuple(camera.belt_rgb or ()),
        contrast=camera.contrast,
        min_length_mm=min_length_mm,
    )
