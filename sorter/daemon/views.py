"""Turns a station file's camera into its view of the belt."""

from pathlib import Path

from sorter.config.camera import Camera
from sorter.config.sensor import Device
from sorter.core.errors import BadInputError, mistake
from sorter.core.formats import FORMATS
from sorter.sensing.view import View

# What the empty belt's picture depends on.
SETTINGS = "width_px", "height_px", "left_px", "top_px", "pixel_format", "exposure_ms", "gain_db"


def view_of(camera: Camera, device: Device, folder: Path, min_length_mm: float) -> View:
    """`folder` is the station file's."""
    background, edges = camera.own(device, "background"), camera.own(device, "lane_edges_px")
    if edges and len(edges) != len(device.lanes):
        allowed = f"must have one pair for each of lanes {device.lanes}, or be left out"
        raise BadInputError(mistake(f"camera {camera.name!r}", "lane_edges_px", edges, allowed))
    return View(
        width_px=camera.width_px,
        height_px=camera.height_px,
        pixel_format=FORMATS[camera.pixel_format].plain,
        mm_per_px=camera.mm_per_px,
        travel=camera.travel,
        lanes=tuple(lane - 1 for lane in device.lanes),
        belt_rgb=tuple(camera.belt_rgb or ()),
        lane_edges_px=tuple((low, high) for low, high in edges or ()),
        background=str(folder / background) if background else "",
        settings=tuple(
            (key, "unset" if (value := getattr(camera, key)) is None else value) for key in SETTINGS
        ),
        white_balance=tuple(camera.own(device, "white_balance") or ()),
        by_threshold=camera.finder == "threshold",
        contrast=camera.own(device, "contrast"),
        min_length_mm=min_length_mm,
    )
