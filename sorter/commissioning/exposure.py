"""Finds the exposure and gain at which the brightest product is just unsaturated."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from sorter.commissioning.camera_site import CameraSite, Outcome
from sorter.commissioning.frames import SATURATED, blur_px, frames, sharp_ms
from sorter.core.errors import BadInputError, mistake
from sorter.core.units import MS
from sorter.devices.device import DeviceError
from sorter.sensing.background import background_step
from sorter.sensing.colours import balanced
from sorter.sensing.grid import in_lanes, sampled

LOW, AIM, HIGH = 210, 230, 245  # for the product's peak, of 255
GLINTS = 0.01  # of the smallest item's square may be brighter than the peak
STANDS_OUT = 0.3  # of the belt's level
SHORTEST_MS = 0.01
MOST_GAIN_DB = 24.0
MOST_TRIES = 10


class Trial(NamedTuple):
    exposure_ms: float
    gain_db: float | None
    peak: int
    belt_rgb: list[int]
    product: bool  # whether anything stood out from the belt


def exposure(eye: CameraSite, given_ms: float | None, seconds: float) -> Outcome:
    camera, line = eye.camera, eye.site.line
    speed = line.max_speed / 1000
    sharp = sharp_ms(camera, speed, line.min_length_mm)
    if given_ms is not None and not 0 < given_ms <= min(camera.period_ms, 1000):
        allowed = f"must be over 0, and at most {min(camera.period_ms, 1000):.3g}, a frame's time"
        raise BadInputError(mistake("exposure", "--ms", given_ms, allowed))
    if given_ms:
        trial = _try(eye, given_ms, camera.gain_db, seconds)
    else:
        trial = _search(eye, min(sharp, camera.period_ms), seconds)
    blur = blur_px(camera.model_copy(update={"exposure_ms": trial.exposure_ms}), speed)
    lines = [
        f"at {_worded(trial)} the peak is {trial.peak} of 255, and the belt {trial.belt_rgb}",
        f"blur at {speed:g} m/s is {blur:.1f} pixels; up to {sharp:.3g} ms is sharp enough",
        *["warning: that is saturated"] * (trial.peak >= SATURATED),
        *["warning: that is blurred"] * (trial.exposure_ms > sharp),
    ]
    values: dict[str, Any] = {"exposure_ms": trial.exposure_ms, "gain_db": trial.gain_db}
    changes = {eye.key(k): value for k, value in values.items() if value != getattr(camera, k)}
    retake = bool(changes) and eye.has_backgrounds
    # The belt's colour goes with the exposure. Left as it was, all of the belt would be an item.
    if camera.belt_rgb and not eye.view.background:
        moved = max(abs(a - b) for a, b in zip(camera.belt_rgb, trial.belt_rgb, strict=True))
        if moved > eye.view.contrast / 2:
            changes[eye.key("belt_rgb")] = trial.belt_rgb
    report = values | {"peak": trial.peak, "belt_rgb": trial.belt_rgb, "blur_px": round(blur, 2)}
    return Outcome(report, lines, changes, "take the background again" * retake)


def _search(eye: CameraSite, longest_ms: float, seconds: float) -> Trial:
    gain_db = eye.camera.gain_db
    light = min(eye.camera.exposure_ms, longest_ms) * 10 ** ((gain_db or 0) / 20)  # ms at 0 dB
    trials: list[Trial] = []
    for _ in range(MOST_TRIES):
        # Time before gain, which adds noise. A gain that was never set is left alone if it can be.
        exposure_ms = _rounded_down(min(max(light, SHORTEST_MS), longest_ms))
        if light > longest_ms or gain_db is not None:
            gain_db = round(min(max(20 * math.log10(light / longest_ms), 0), MOST_GAIN_DB), 1)
        if trials and trials[-1][:2] == (exposure_ms, gain_db):
            break
        trials.append(trial := _try(eye, exposure_ms, gain_db, seconds))
        if LOW <= trial.peak <= HIGH and trial.product:
            return trial
        if LOW <= trial.peak <= HIGH:
            raise DeviceError("nothing stood out from the belt", "show it product, or give --ms")
        if trial.peak < SATURATED:
            light *= min(AIM / max(trial.peak, 1), 8)
        else:
            light *= 0.2 if max(trial.belt_rgb) >= SATURATED else 0.6
    raise _failure(trials)


def _failure(trials: list[Trial]) -> DeviceError:
    first, last = trials[0], trials[-1]
    if len(trials) > 1 and first.belt_rgb == last.belt_rgb and 8 < max(last.belt_rgb) < SATURATED:
        cause = f"the belt is as bright at {_worded(last)} as at {_worded(first)}"
        return DeviceError(cause, "turn off the camera's automatic exposure and gain, or give --ms")
    cause = f"the peak is {last.peak} of 255 at {_worded(last)}"
    if last.peak < LOW and last.gain_db == MOST_GAIN_DB:
        return DeviceError(cause, "any longer would blur, so add light or open the iris")
    if last.peak > HIGH and last.exposure_ms <= SHORTEST_MS:
        return DeviceError(cause, "close the iris, or keep what shines out of the lanes")
    return DeviceError(f"{cause}, and does not settle", "lay one item in view, or raise --seconds")


def _try(eye: CameraSite, exposure_ms: float, gain_db: float | None, seconds: float) -> Trial:
    spec, view, step = eye.spec, eye.view, background_step(eye.view)
    assert spec.frame
    frame = replace(spec.frame, gain_db=gain_db)
    spec = replace(spec, exposure_ns=int(exposure_ms * MS), frame=frame)
    lanes = in_lanes(view, step) > 0
    glints = GLINTS * min((view.min_length_mm / view.mm_per_px / step) ** 2, lanes.sum() / 4)
    share = 1 - glints / lanes.sum()
    peak, apart, belts = 0.0, 0.0, []
    for picture in frames(spec, seconds, least=3):
        samples = sampled(picture, view, step)
        # White balance can saturate what the sensor did not.
        brightest = np.maximum(samples, balanced(samples, view.white_balance))[lanes].max(axis=1)
        belts.append(belt := np.median(samples[lanes][::7], axis=0))
        peak = max(peak, np.quantile(brightest, share))
        apart = max(apart, np.quantile(np.abs(samples[lanes] - belt).max(axis=1), share))
    belt_rgb = [round(level) for level in np.median(belts, axis=0)]
    return Trial(exposure_ms, gain_db, round(peak), belt_rgb, apart > STANDS_OUT * max(belt_rgb))


def _rounded_down(ms: float) -> float:
    """To three figures."""
    digits = 2 - math.floor(math.log10(ms))
    return float(round(math.floor(ms * 10**digits + 1e-9) / 10**digits, digits))


def _worded(trial: Trial) -> str:
    gain = f" and {trial.gain_db:g} dB" if trial.gain_db else ""
    return f"{trial.exposure_ms:g} ms{gain}"
