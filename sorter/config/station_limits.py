"""Refuses a camera or spectrometer that cannot be sure of its item, with the arithmetic."""

from collections.abc import Iterator

from sorter.config.budget import StationBudget, error_terms, station_budget
from sorter.config.camera import Camera
from sorter.config.recipe import ModelEntry
from sorter.config.spectrometer import Spectrometer
from sorter.config.station import StationFile
from sorter.core.errors import Slip
from sorter.core.line import Line
from sorter.core.units import MS


def station_slips(
    key: str, file: StationFile, line: Line, sensor: Camera | Spectrometer, model_ms: float
) -> Iterator[Slip]:
    budget = station_budget(line, sensor, model_ms)
    per_ms, doubt = line.max_speed / 1000, budget.uncertainty_mm
    edge = sensor.edge_tolerance_mm if isinstance(sensor, Camera) else 0.0
    blur_ms = sensor.exposure_ms / 2 if isinstance(sensor, Camera) else 0.0
    if doubt + edge + per_ms * blur_ms >= line.min_length_mm / 2:
        timing = doubt - line.tracking_error_mm(sensor.offset_mm)
        yield f"{key}.offset_mm", sensor.offset_mm, (
            f"the position there is too uncertain to tell neighbours apart: "
            f"{error_terms(line, sensor.offset_mm)} + {timing:.1f} mm timing + {edge:g} mm edge = "
            f"{doubt + edge:.1f} mm, and with any blur it must be under half of the smallest "
            f"item's {line.min_length_mm:g} mm{_bend(line)}"
        )  # fmt: skip
    elif isinstance(sensor, Camera):
        yield from _camera(key, file, line, sensor, budget)
    elif not budget.readings_on_smallest:
        yield f"{key}.readings_per_s", sensor.readings_per_s, (
            f"no whole spectrum is sure to lie on the smallest item: ({line.min_length_mm:g} mm - "
            f"{sensor.spot_mm:g} mm spot - 2 x {doubt:.1f} mm uncertainty) / {per_ms:g} m/s = "
            f"{budget.usable_mm / per_ms:.1f} ms, but that takes {sensor.period_ms:.1f} ms between "
            f"readings + {sensor.exposure_ms:g} ms integration{_bend(line)}"
        )  # fmt: skip
    if budget.spare_ms < 0:
        yield "plc.commit_mm", line.commit_mm, (
            f"leaves {budget.available_ms:.0f} ms after station {sensor.name!r} at {per_ms:g} m/s, "
            f"but a verdict takes {budget.device_ms:g} ms device + {budget.model_ms:.1f} ms models "
            f"+ {budget.link_ms:.0f} ms for 4.25 link cycles at {file.items.rate_per_s:g} items/s: "
            f"at least {line.commit_mm - budget.spare_ms * per_ms:.0f} mm"
        )  # fmt: skip


def view_slips(key: str, entry: ModelEntry, file: StationFile, line: Line) -> Iterator[Slip]:
    for camera in file.cameras if entry.views > 1 else ():
        if camera.name not in entry.stations:
            continue
        if camera.triggered or file.bench or file.plc.program == "mailbox":
            allowed = f'{camera.name!r} must have trigger = "free", over a belt that is tracked'
            yield key, entry.views, allowed
            continue
        usable_mm = station_budget(line, camera, 0).usable_mm
        frame_ms = camera.period_ms + camera.exposure_ms + 2 * camera.timing_tolerance_ms
        if entry.views * (frame_mm := line.travel_mm(frame_ms * MS)) > usable_mm:
            yield key, entry.views, (
                f"{camera.name!r} has the longest item wholly in view for {usable_mm:.0f} mm, and "
                f"each view takes {frame_mm:.1f} mm at {camera.frames_per_s:g} frames/s"
            )  # fmt: skip


def _bend(line: Line) -> str:
    return (
        f". Of that uncertainty, {line.bend_mm():.1f} mm is for a ramp in a "
        f"{line.cycle_ns / MS:.0f} ms link cycle: see plc.baud and belt.max_acceleration_m_s2"
    ) * (line.bend_mm() > 2)


def _camera(
    key: str, file: StationFile, line: Line, camera: Camera, budget: StationBudget
) -> Iterator[Slip]:
    per_ms, doubt = line.max_speed / 1000, budget.uncertainty_mm
    if not budget.readings_on_smallest:
        wait_ms = camera.exposure_ms + camera.period_ms * (camera.trigger == "free")
        yield f"{key}.mm_per_px", camera.mm_per_px, (
            f"no frame is sure to hold a whole item: {camera.extent_mm:.0f} mm view - "
            f"{line.max_length_mm:g} mm item - 2 x {doubt:.1f} mm uncertainty = "
            f"{budget.usable_mm:.1f} mm, but the belt moves {per_ms * wait_ms:.1f} mm in the "
            f"{wait_ms:.1f} ms that a frame takes"
        )  # fmt: skip
    elif camera.triggered:
        half = camera.extent_mm / 2 - doubt
        low, high = line.max_length_mm - half, half - per_ms * camera.exposure_ms
        if not low <= camera.trigger_mm <= high:
            yield f"{key}.trigger_mm", camera.trigger_mm, (
                f"a {line.max_length_mm:g} mm item is wholly in the {camera.extent_mm:.0f} mm view "
                f"only from {low:.0f} to {high:.0f} mm"
            )  # fmt: skip
        lanes = max(len(device.lanes) for device in camera.served(line.lanes).values())
        triggers = file.items.rate_per_s * lanes / line.lanes
        if triggers > camera.frames_per_s:
            yield f"{key}.frames_per_s", camera.frames_per_s, (
                f"must be at least the {triggers:g} items/s that trigger it"
            )  # fmt: skip
