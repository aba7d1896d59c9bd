"""Yield against purity: what an exit would receive under each threshold of a recipe's rule."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sorter_models.evaluation.judged import Judged
from sorter_models.scores import short

CONFIDENCES = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
MARGINS = (-1.0, -0.5, -0.25, 0.0, 0.25, 0.5, 1.0, 1.5)  # in RMSEPs, stricter than the limit
Mask = NDArray[np.bool_]
Curve = tuple[str, Mask, list[tuple[float, Mask]]]  # the rows wanted, and those each rule takes


def thresholds(judged: Judged) -> list[dict[str, Any]]:
    """For each class, or each side of the labels' quartiles. No unknown item is accepted."""
    curves = _of_classes(judged, judged.classes) if judged.classes else _of_limits(judged)
    return [
        {
            "wanted": name,
            "rows": int(wanted.sum()),
            "points": [_point(at, wanted, taken & ~judged.unknown) for at, taken in rules],
        }
        for name, wanted, rules in curves
        if wanted.any()
    ]


def _of_classes(judged: Judged, classes: list[str]) -> Iterator[Curve]:
    levels = CONFIDENCES if judged.has_confidence else CONFIDENCES[:1]
    for number, name in enumerate(classes):
        given = judged.given == number
        rules = [(least, given & (judged.confidence >= least)) for least in levels]
        yield name, judged.true == number, rules


def _of_limits(judged: Judged) -> Iterator[Curve]:
    true, given = judged.true, judged.given
    if not np.ptp(true):
        return
    step = math.sqrt(np.mean(judged.errors**2)) or true.std()
    limits = sorted({_rounded(q, true.std()) for q in np.quantile(true, [0.25, 0.5, 0.75])})
    for limit in limits:
        edges = [_rounded(limit + margin * step, min(step, true.std())) for margin in MARGINS]
        yield f"{limit:.10g} or more", true >= limit, [(at, given >= at) for at in edges]
    for limit in limits:
        edges = [_rounded(limit - margin * step, min(step, true.std())) for margin in MARGINS]
        yield f"below {limit:.10g}", true < limit, [(at, given < at) for at in edges]


def _point(threshold: float, wanted: Mask, taken: Mask) -> dict[str, float | None]:
    good = np.count_nonzero(wanted & taken)
    return {
        "threshold": threshold,
        "yield": short(good / wanted.sum()),
        "purity": short(good / taken.sum()) if taken.any() else None,
    }


def _rounded(value: float, step: float) -> float:
    """As someone would write it in a recipe: to the second digit of `step`."""
    return round(float(value), 1 - math.floor(math.log10(step)))
