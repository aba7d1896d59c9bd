"""Plots a spectral device's readings, sets its integration time and takes its references."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from msgspec.structs import replace

from sorter.commissioning.site import Key, Site
from sorter.config.budget import station_budget
from sorter.config.spectrometer import Spectrometer
from sorter.core.commands import Shade
from sorter.core.units import MS, SECOND
from sorter.devices.calibration import Calibration, response_of, taking_ns
from sorter.devices.device import Device, DeviceError, DeviceSpec
from sorter.devices.opening import on_trial
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.references import DIMMEST_WHITE, RefusedError

AIM, NEAR = 0.8, 0.05  # of full scale
TRIES = 8
SHUTTER_S = 0.5
MOST_READINGS = 200
PLOT_PX, MARGIN_PX = (900, 500), 60


def readings(device: Device, wait_s: float = 3.0) -> list[Pixels]:
    """As many as a reference takes, but for any that were waiting in the driver."""
    spec, found = device.spec, list[Pixels]()
    wanted = min(taking_ns(spec) // spec.period_ns, MOST_READINGS)
    fresh_s = time.monotonic() + (2 * spec.period_ns + spec.delay_ns) / SECOND * (
        not device.by_file
    )
    until = fresh_s + wait_s + 2 * taking_ns(spec) / SECOND
    while len(found) < (1 if device.by_file else wanted) and time.monotonic() < until:
        if (shot := device.read(0.25)) and time.monotonic() > fresh_s:
            found.append(shot.data.copy())
    if not found:
        remedy = "save a file while this waits" if device.by_file else "run `sorter doctor`"
        raise DeviceError("it gave no reading", remedy)
    return found


def take_reference(spec: DeviceSpec, shade: Shade, afresh: bool) -> str:
    """Raises `RefusedError`."""
    with on_trial(spec) as device:
        calibration = Calibration(spec, device)
        if not calibration.response:
            return "needs none, as its spectra come calibrated"
        with _shut(device, shade == "dark" and device.has_shutter):
            raw = readings(device)
        calibration.take(shade, raw, time.time(), afresh)
        calibration.save()
        peak = _peak(spec, raw) / calibration.response.full_scale
        return f"{shade} reference taken, at {peak:.0%} of full scale"


def integration_changes(
    site: Site, spec: DeviceSpec, ms: float | None
) -> tuple[str, dict[Key, float]]:
    """With a white tile in view: what was found, and the keys to change."""
    sensor = site.station.stations[spec.station]
    assert isinstance(sensor, Spectrometer)
    # A whole reading must still fit on the smallest item, wherever the one before it ends.
    on_item_ms = station_budget(site.line, sensor, 0).usable_mm / site.line.max_speed * 1000
    longest_ms = 10_000 if site.station.bench else max(float(f"{0.47 * on_item_ms:.2g}"), 0.01)
    ms, share = (ms, _level(timed(spec, ms))) if ms else _best_ms(spec, longest_ms)
    told = f"{ms:g} ms fills {share:.0%} of full scale"
    if share > 0.99:
        told += "; that is saturated"
    elif share < AIM - NEAR and ms >= longest_ms:
        told += "; a longer time would not fit on the smallest item, so add light or slow the belt"
    rate = math.floor(100 * SECOND / timed(spec, ms).period_ns) / 100
    wanted = {"integration_ms": ms, "readings_per_s": rate} if ms != sensor.integration_ms else {}
    return told, {(*site.key_of(spec.station), key): value for key, value in wanted.items()}


def _level(spec: DeviceSpec) -> float:
    """The brightest pixels' share of full scale."""
    with on_trial(spec) as device:
        if not (response := response_of(spec, device)):
            raise RefusedError(
                "its spectra come calibrated, so set its time in the vendor's program"
            )
        return _peak(spec, readings(device)) / response.full_scale


def _best_ms(spec: DeviceSpec, longest_ms: float) -> tuple[float, float]:
    ms = spec.exposure_ns / MS
    for _ in range(TRIES):
        share = _level(timed(spec, ms))
        wanted = ms * (AIM / max(share, 0.05) if share < 0.99 else 0.5)
        wanted = min(float(f"{wanted:.2g}"), longest_ms)
        if wanted == ms and share < 2 * DIMMEST_WHITE:
            raise RefusedError(f"even {ms:g} ms fills only {share:.0%}; is the tile in view?")
        if abs(share - AIM) <= NEAR or wanted == ms:
            return ms, share
        ms = wanted
    raise RefusedError("its level does not follow the integration time; is the tile at rest?")


def timed(spec: DeviceSpec, integration_ms: float) -> DeviceSpec:
    """One that read without a pause still does."""
    exposure_ns = round(integration_ms * MS)
    unbroken = spec.period_ns < 1.01 * spec.exposure_ns
    period_ns = exposure_ns if unbroken else max(spec.period_ns, exposure_ns)
    return replace(spec, exposure_ns=exposure_ns, period_ns=period_ns)


def plot(spec: DeviceSpec, out: Path, wait_s: float) -> str:
    """Reflectance if its references hold, or else what the device gives. Says which."""
    with on_trial(spec) as device:
        raw, calibration = readings(device, wait_s), Calibration(spec, device)
        at_nm = np.array(spec.scan.wavelengths_nm) if spec.scan else device.wavelengths_nm
    assert at_nm is not None
    values, what = np.mean([spec.counts(each) for each in raw], 0), "values"
    if values.ndim == 2 and not spec.scan:
        at_nm, values = values
    if response := calibration.response:
        problem = calibration.problem(time.time())
        what = f"counts, at {_peak(spec, raw) / response.full_scale:.0%} of full scale; {problem}"
        if calibration.correction and not problem:
            values = spec.policy.reflectance(calibration.correction.spectra(values))
            what = "reflectance"
    if spec.scan:  # the middle fifth of its first lane
        assert spec.frame
        strip = spec.scan.strip(spec.lanes[0], spec.frame.width_px, spec.frame.pixel_format)
        values = np.array_split(values[:, strip], 5, 1)[2].mean(1)
    out.write_bytes(cv2.imencode(".png", _drawn(at_nm, values))[1].tobytes())
    return f"{len(at_nm)} bands from {at_nm.min():.0f} to {at_nm.max():.0f} nm, as {what}"


@contextmanager
def _shut(device: Device, wanted: bool) -> Iterator[None]:
    if wanted:
        device.shutter(True)
        until = time.monotonic() + SHUTTER_S
        while time.monotonic() < until:
            device.read(0.1)
    try:
        yield
    finally:
        if wanted:
            device.shutter(False)


def _peak(spec: DeviceSpec, raw: list[Pixels]) -> float:
    """But for a few hot pixels."""
    return float(np.median([np.percentile(spec.counts(each), 99.5) for each in raw[-5:]]))


def _drawn(at_nm: Floats, values: Floats) -> Pixels:
    (width, height), edge = PLOT_PX, MARGIN_PX
    picture, values = np.full((height, width, 3), 255, np.uint8), np.nan_to_num(values)
    bands = at_nm.min(), at_nm.max()
    span = min(values.min(), 0), max(1.1 * values.max(), 1e-6)
    across, down = (edge + 20, width - edge), (height - edge, edge // 2)
    for share in np.linspace(0, 1, 6):
        x, y = (round(np.interp(share, (0, 1), ends)) for ends in (across, down))
        nm, value = (np.interp(share, (0, 1), ends) for ends in (bands, span))
        cv2.line(picture, (x, down[0]), (x, down[1]), (225,) * 3)
        cv2.line(picture, (across[0], y), (across[1], y), (225,) * 3)
        for text, at in (
            (f"{nm:.0f} nm", (x - 28, down[0] + 25)),
            (f"{value:.5g}"[:6], (8, y + 5)),
        ):
            cv2.putText(picture, text, at, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (60,) * 3, 1, cv2.LINE_AA)
    points = np.c_[np.interp(at_nm, bands, across), np.interp(values, span, down)]
    cv2.polylines(picture, [points.round().astype(np.int32)], False, (160, 70, 0), 1, cv2.LINE_AA)
    return picture
