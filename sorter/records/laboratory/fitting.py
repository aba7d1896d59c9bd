"""Fits a slope and bias that turn a model's numbers into the laboratory's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sorter.sensing.arrays import Floats
from sorter.sensing.intervals import reach, short

FEWEST, ENOUGH = 15, 20
LEAST_SPREAD = (
    1.5  # the lab values' SD over the SD about the line; below it, noise flattens a slope
)
SLOPES = 0.2, 5.0
LEAST_GAIN = 0.05
OUTLIER_SD = 3.5  # which about one clean set of 20 in twenty exceeds


class Pair(NamedTuple):
    sample: str
    raw: float  # the mean of its items
    now: float  # the same, with any correction that is in force
    lab: float


class _Lines(NamedTuple):
    """Least squares on all of the pairs (the first of each), and then without each in turn."""

    slope: Floats
    slope_error: Floats
    sd: Floats  # about the line
    wide: Floats
    used: Floats  # the slope, or 1 where the samples do not bear it out
    bias: Floats
    doubt: Floats  # the standard error of the pair that was left out, in SDs


def fitted(pairs: Sequence[Pair], usual_error: float | None = None) -> dict[str, Any]:
    """`refused` says why it must not be used. `usual_error` is the model's RMSE when trained."""
    n = len(pairs)
    if n < FEWEST:
        why = f"only {n} samples; it takes {FEWEST}, and about {ENOUGH} is right"
        return {"samples": n, "refused": why}
    raw, now, lab = np.array([pair[1:] for pair in pairs]).T
    if not (np.ptp(raw) and np.ptp(lab)):
        return {"samples": n, "refused": "every sample has the same value"}
    lines = _lines(raw, lab)
    slope, error, sd, wide, used, bias, _ = (float(each[0]) for each in lines)
    missed = lab - (lines.used[1:] * raw + lines.bias[1:])
    before, after = (float(np.sqrt(np.mean(each**2))) for each in (lab - now, missed))
    half = reach(n - 1) * error
    if used == 1:
        bias_half = reach(n) * np.std(lab - raw, ddof=1) / np.sqrt(n)
    else:
        bias_half = reach(n - 1) * np.hypot(sd / np.sqrt(n), error * raw.mean())
    on_line = lab.sum() - lab + lines.slope[1:] * (n * raw - raw.sum())
    off = (lab - on_line / (n - 1)) / (lines.sd[1:] * lines.doubt[1:])
    alone = (
        "the slope cannot be told from 1"
        if wide
        else "the samples' range is too narrow for a slope"
    )
    refused = ""
    if slope + half < 0 or (slope < half and usual_error and after > 2 * usual_error):
        refused = "the lab values do not rise with the model's; check the column and the numbering"
    elif not SLOPES[0] <= used <= SLOPES[1]:
        refused = f"a slope of {used:.3g} is no small correction; check the lab's unit"
    elif not after < (1 - LEAST_GAIN) * before:
        refused = f"it does not help: the error would be {after:.3g}, and is {before:.3g} now"
    return {
        "samples": n,
        "lab_range": [short(lab.min()), short(lab.max())],
        "slope": _figure(used, 0 if used == 1 else half),
        "bias": _figure(bias, bias_half),
        "line_slope": _figure(slope, half),
        "bias_alone": alone if used == 1 else "",
        "error_before": short(before),
        "error_after": short(after),
        "outliers": [
            {"sample": pair.sample, "lab": pair.lab, "expected": short(expected)}
            for pair, expected, far in zip(pairs, on_line / (n - 1), np.abs(off), strict=True)
            if far > OUTLIER_SD
        ],
        "refused": refused,
    }


def _lines(x: Floats, y: Floats) -> _Lines:
    """The choice of slope or bias alone is made anew for each, so that their errors are honest."""
    dx, dy = np.append(0, x - x.mean()), np.append(0, y - y.mean())
    n = np.append(len(x), np.full(len(x), len(x) - 1))
    xx, xy, yy = (a @ b - a * b * len(x) / (len(x) - 1) for a, b in ((dx, dx), (dx, dy), (dy, dy)))
    xx = np.maximum(xx, 1e-12 * xx[0])
    slope = xy / xx
    sd = np.sqrt(np.maximum(yy - slope * xy, 1e-12 * yy[0]) / (n - 2))
    error = sd / np.sqrt(xx)
    wide = (slope > 0) & (yy / (n - 1) >= (LEAST_SPREAD * sd) ** 2)
    used = np.where(wide & (np.abs(slope - 1) > reach(len(x) - 1) * error), slope, 1.0)
    bias = y.mean() - dy / n - used * (x.mean() - dx / n)
    doubt = np.sqrt(1 + 1 / n + (dx * len(x) / n) ** 2 / xx)
    return _Lines(slope, error, sd, wide, used, bias, doubt)


def _figure(value: float, half: float) -> dict[str, float]:
    return {"value": float(f"{value:.7g}"), "low": short(value - half), "high": short(value + half)}
