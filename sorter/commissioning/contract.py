"""Judges a run of shots against what `sorter.devices.device` promises. No I/O."""

import statistics
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sorter.core.units import MS
from sorter.devices.device import Device, Shot
from sorter.sensing.arrays import MAX_BANDS

MAX_DRIFT = 0.002
MAX_AGE_NS = 500 * MS  # of the freshest shot, beyond the station's own delay


class BreachError(Exception):
    def __init__(self, cause: str, remedy: str) -> None:
        self.cause, self.remedy = cause, remedy


class Latch(NamedTuple):
    before_ns: int
    device_ns: int | None
    after_ns: int


class Taken(NamedTuple):
    shot: Shot
    arrived_ns: int
    latch: Latch  # just after it arrived


def require(holds: object, cause: str, remedy: str) -> None:
    if not holds:
        raise BreachError(cause, remedy)


def wavelengths(device: Device) -> str:
    nm, response = device.wavelengths_nm, device.response
    remedy = f"set wavelengths_nm to an array of 2 to {MAX_BANDS} rising numbers"
    if not isinstance(nm, np.ndarray) or nm.ndim != 1 or not 2 <= len(nm) <= MAX_BANDS:
        raise BreachError("it gives no array of wavelengths", remedy)
    require(np.isfinite(nm).all() and (np.diff(nm) > 0).all(), "they do not rise", remedy)
    require(
        response is None
        or (response.full_scale > 0 and all(0 <= n < len(nm) for n in response.dark_pixels)),
        f"its response does not fit {len(nm)} pixels",
        "give a full scale above 0, and dark pixels that are counted from 0",
    )
    return f"{len(nm)}, from {nm[0]:.1f} to {nm[-1]:.1f} nm"


def layout(device: Device, run: list[Taken]) -> str:
    frame, remedy = device.spec.frame, "deliver the layout that `Shot` describes"
    for data in (taken.shot.data for taken in run):
        require(isinstance(data, np.ndarray), f"its data is a {type(data).__name__}", remedy)
        found = f"{data.shape} of {data.dtype}"
        if device.by_file and frame:
            fits, wanted = data.shape[2:] == (3,) and data.dtype == np.uint8, "an RGB picture"
        elif frame:
            fits = frame.fits(data)
            wanted = "{} of {}".format(*frame.layout)
        elif device.by_file:
            fits = data.ndim == 2 and len(data) == 2 and bool((np.diff(data[0]) > 0).all())
            wanted = "rising wavelengths over values"
        else:
            fits = (
                data.shape == np.asarray(device.wavelengths_nm).shape and data.dtype.kind in "uif"
            )
            wanted = "a number for each wavelength"
        require(fits, f"its data is {found}, not {wanted}", remedy)
    return found


def sequences(run: list[Taken]) -> str:
    numbers = [taken.shot.sequence for taken in run]
    remedy = "number the shots with a plain int; the line takes a repeat for a duplicate"
    require(all(type(n) is int for n in numbers), "a sequence is no plain int", remedy)
    require(all(a != b for a, b in pairwise(numbers)), "two shots share a sequence", remedy)
    return f"{numbers[0]} to {numbers[-1]}"


def clock(device: Device, run: list[Taken]) -> str:
    spec, first, last = device.spec, run[0].latch, run[-1].latch
    stamps = [t.shot.started_ns for t in run if t.shot.started_ns is not None]
    latches = [t.latch.device_ns for t in run if t.latch.device_ns is not None]
    if not stamps and not latches:
        return "none, so shots are timed by their arrival"
    require(
        len(stamps) == len(latches) == len(run),
        "it has clock_ns without started_ns, or the reverse",
        "give both, always, or neither",
    )
    least, most = last.before_ns - first.after_ns, last.after_ns - first.before_ns
    slack, passed = spec.tolerance_ns + MAX_DRIFT * most, latches[-1] - latches[0]
    require(
        latches == sorted(latches) and least - slack <= passed <= most + slack,
        f"its clock is unsteady: {passed / MS:.1f} ms while the host's ran {most / MS:.1f}",
        "convert its ticks to ns, and unwrap them",
    )
    remedy = "started_ns is the start of the exposure, on the clock that clock_ns reads"
    require(all(a < b for a, b in pairwise(stamps)), "started_ns does not rise", remedy)
    age_ns = _least_age_ns(run) - spec.exposure_ns
    require(age_ns >= -spec.tolerance_ns, "a shot came before its exposure had ended", remedy)
    cause = f"even its freshest shot is {age_ns / MS:.0f} ms old"
    require(not stale(device, run), cause, remedy)
    return f"steady; the freshest shot came {age_ns / MS:.2f} ms after its exposure"


def stale(device: Device, run: list[Taken]) -> bool:
    return _least_age_ns(run) > device.spec.exposure_ns + device.spec.delay_ns + MAX_AGE_NS


def _least_age_ns(run: list[Taken]) -> int:
    return min((t.latch.device_ns or 0) - (t.shot.started_ns or 0) for t in run)


def beat(device: Device, run: list[Taken]) -> tuple[float, float]:
    """The share of gaps that are one period long, and the usual gap in ms."""
    spec, stamped = device.spec, run[0].shot.started_ns is not None
    times = [t.shot.started_ns or 0 if stamped else t.arrived_ns for t in run]
    gaps = [later - then for then, later in pairwise(times)]
    slack = max(spec.tolerance_ns, spec.period_ns // 20 * stamped)
    in_step = sum(abs(gap - spec.period_ns) <= slack for gap in gaps)
    return in_step / len(gaps), statistics.median(gaps) / MS
