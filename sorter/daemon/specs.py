"""Turns a station file's stations into what each device's process is told. Needs no recipe."""

import math
from pathlib import Path

import numpy as np

from sorter.config.budget import smallest_gap_mm
from sorter.config.camera import Camera
from sorter.config.sensor import Device
from sorter.config.spectrometer import LineCamera, Spectrometer
from sorter.core.errors import BadInputError, mistake
from sorter.core.line import Line
from sorter.core.units import MS
from sorter.daemon.views import view_of
from sorter.devices.device import DeviceSpec, Frame
from sorter.sensing.envi import read_wavelengths
from sorter.sensing.references import Policy
from sorter.sensing.scans import Scan

MIN_KEPT = 6
MOST_TERMS = 6  # of a polynomial for wavelengths
MAX_RING_BYTES = 256 << 20


def device_specs(
    path: Path, line: Line, sensor: Camera | Spectrometer, state: Path = Path()
) -> list[DeviceSpec]:
    """`path` is the station file."""
    specs, folder, frame = [], path.absolute().parent, _frame(sensor)
    camera = sensor if isinstance(sensor, Camera) else None
    spectral = None if isinstance(sensor, Camera) else sensor
    for name, device in sensor.served(line.lanes).items():
        specs.append(
            DeviceSpec(
                name=name,
                station=sensor.name,
                driver=sensor.driver,
                options=sensor.options | device.options,
                lanes=tuple(lane - 1 for lane in device.lanes),
                exposure_ns=int(sensor.exposure_ms * MS),
                period_ns=int(sensor.period_ms * MS),
                trigger=camera.trigger if camera else "free",
                trigger_mm=camera.trigger_mm if camera else 0.0,
                delay_ns=int(sensor.delay_ms * MS),
                tolerance_ns=int(sensor.timing_tolerance_ms * MS),
                keep=_keep(line, sensor, len(device.lanes), frame),
                frame=frame,
                view=view_of(camera, device, folder, line.min_length_mm) if camera else None,
                scan=_scan(line, sensor, device, folder)
                if isinstance(sensor, LineCamera)
                else None,
                range_nm=(spectral.range_nm[0], spectral.range_nm[1]) if spectral else None,
                policy=Policy(**spectral.references.model_dump()) if spectral else Policy(),
                folder=str(folder),
                state=str(state.absolute()),
                simulator=device.simulator,
            )
        )
    return specs


def _frame(sensor: Camera | Spectrometer) -> Frame | None:
    if not isinstance(sensor, Camera | LineCamera):
        return None
    return Frame(
        width_px=sensor.width_px,
        height_px=sensor.height_px if isinstance(sensor, Camera) else sensor.bands,
        pixel_format=sensor.pixel_format,
        left_px=sensor.left_px,
        top_px=sensor.top_px,
        gain_db=sensor.gain_db,
    )


def _scan(line: Line, camera: LineCamera, device: Device, folder: Path) -> Scan:
    if isinstance(given := camera.wavelengths, str):
        wavelengths = read_wavelengths(folder / given)
    elif len(given) == camera.bands or len(given) > MOST_TERMS:
        wavelengths = np.array(given)
    else:
        wavelengths = np.polynomial.polynomial.polyval(np.arange(camera.bands), given)
    steps, key = np.diff(wavelengths), f"station {camera.name}"
    if len(wavelengths) != camera.bands:
        allowed = f"lists {len(wavelengths)} bands, not {camera.bands}; is it for this binning?"
        raise BadInputError(mistake(key, "wavelengths", given, allowed))
    if not (np.all(steps > 0) or np.all(steps < 0)):
        raise BadInputError(mistake(key, "wavelengths", given, "must all rise, or all fall"))
    return Scan(
        wavelengths_nm=tuple(wavelengths.tolist()),
        lanes=tuple(lane - 1 for lane in device.lanes),
        mm_per_px=camera.mm_per_px,
        min_length_mm=line.min_length_mm,
        belt_reflectance=(camera.belt_reflectance[0], camera.belt_reflectance[1]),
        glare_above=camera.glare_above,
    )


def _keep(line: Line, sensor: Camera | Spectrometer, lanes: int, frame: Frame | None) -> int:
    """Readings to hold, so that a window cut after the fact still finds its own."""
    wait_ms = 3 * line.cycle_ns / MS
    # Near the eye, an item's frame is taken before its tag is known.
    untagged_mm = max(line.max_length_mm + line.merge_gap_mm - sensor.offset_mm, 0)
    seen_mm = sensor.extent_mm
    if isinstance(sensor, Camera) and sensor.trigger in ("eye", "plc") and lanes == 1:
        seen_mm = seen_mm / 2 - sensor.trigger_mm  # from its own frame to the end of its window
    reach_mm = seen_mm + untagged_mm + line.travel_mm(wait_ms * MS)
    if isinstance(sensor, Spectrometer):
        passing_ms = 1000 * line.max_length_mm / line.min_speed
        readings = (
            wait_ms + max(passing_ms, 500 + 2 * sensor.timing_tolerance_ms)
        ) / sensor.period_ms
    elif sensor.triggered:
        # `wait_ms` allows a cycle more than usual, which covers a row of items closer than this.
        readings = lanes * reach_mm / (line.min_length_mm + smallest_gap_mm(line))
    else:
        readings = reach_mm / line.travel_mm(sensor.period_ms * MS)
    shape, kind = frame.layout if frame else ((4096,), "float64")
    most = MAX_RING_BYTES // (math.prod(shape) * np.dtype(kind).itemsize)
    return max(min(math.ceil(readings), most), MIN_KEPT)
