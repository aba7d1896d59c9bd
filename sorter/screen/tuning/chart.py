"""A slider's range and step, and the histogram above it."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sorter.config.recipe import RuleEntry
from sorter.records.spread import LARGEST

MOST_STEPS, STEPS_A_BAR, MOST_TICKS = 120, 2, 7
TO_NEXT = 20  # steps at least, from an edge to the next or to 0
FINEST = 2000  # steps in all
TAILS = 0.5, 99.5  # percent; what lies beyond counts in the end bars
MARGIN = 0.08
_MOST = {"percent": 100.0, "deg": 360.0, "saturation": 1.0, "brightness": 1.0}
_UNITS = {"percent": "%", "deg": "°", "mm": "mm", "mm2": "mm²"}


def unit_of(rule: RuleEntry, card: dict[str, Any]) -> str:
    return _UNITS.get(_kind(rule), "") if _kind(rule) else str(card.get("unit", ""))


def chart_of(
    rule: RuleEntry,
    moved: Sequence[float],
    values: NDArray[np.float64],
    series: NDArray[np.intp],
    kinds: int,
) -> dict[str, Any]:
    """A bar has a count for each of the `kinds` of `series`. `moved` are the edit's edges."""
    values = np.clip(np.nan_to_num(values), -LARGEST, LARGEST)
    marks = [min(max(band.edge or 0.0, -LARGEST), LARGEST) for band in rule.bands[:-1]]
    gaps = [(b - a) / TO_NEXT for a, b in pairwise(sorted({0.0, *marks}))]
    marks += np.percentile(values, TAILS).tolist() if len(values) else []
    low, high = (0.0, 1.0) if rule.classes else _range(rule, marks or [0.0])
    # From the recipe as it is, so that the step stays the same while an edge moves.
    step = _round_up(max(min([(high - low) / MOST_STEPS, *gaps]), (high - low) / FINEST))
    if beyond := [each for each in moved if abs(each) < LARGEST and not low < each < high]:
        wider = _range(rule, marks + beyond)
        low, high = min(low, wider[0]), max(high, wider[1])
    width = STEPS_A_BAR * _round_up((high - low) / MOST_STEPS)
    first, last = math.floor(low / width + 1e-9), math.ceil(high / width - 1e-9)
    bars = np.zeros((max(last - first, 1), kinds), np.intp)
    places = np.clip(np.floor(values / width + 1e-9) - first, 0, len(bars) - 1)
    np.add.at(bars, (places.astype(np.intp), series), 1)
    digits = max(-math.floor(math.log10(step) + 1e-9), 0)
    return {
        "low": round(first * width, digits),
        "high": round((first + len(bars)) * width, digits),
        "step": round(step, digits),
        "tick": round(_round_up(len(bars) * width / MOST_TICKS), digits),
        "digits": digits,
        "bars": bars.tolist(),
    }


def _kind(rule: RuleEntry) -> str:
    measure = (rule.measure or "").rpartition(".")[2]
    return "percent" if rule.share else measure.rpartition("_")[2]


def _range(rule: RuleEntry, marks: Sequence[float]) -> tuple[float, float]:
    low, high = min(marks), max(marks)
    size = max(abs(low), abs(high))
    margin = MARGIN * (high - low) if high - low > max(1e-6 * size, 1e-12) else size / 2
    margin = margin if margin > 1e-14 else 1.0
    most = _MOST.get(_kind(rule), math.inf)
    return (
        low - margin if low <= 0 and not _kind(rule) else max(low - margin, min(low, 0.0)),
        min(high + margin, max(high, most)),
    )


def _round_up(least: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(times * power for times in (1, 2, 5, 10) if times * power >= least * (1 - 1e-9))
