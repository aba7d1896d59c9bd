"""Looks behind the score: intervals, calibration, the groups, and the worst mistakes."""

from typing import Any

import numpy as np

from sorter.sensing.arrays import Floats
from sorter_models.evaluation.judged import Judged
from sorter_models.scores import (
    Scores,
    bounds,
    reach,
    resampled_means,
    share_interval,
    short,
    standard_error,
)

MOST_GROUPS = 300
MOST_MISTAKES = 12
_BINS = 10


def intervals(judged: Judged, scores: Scores) -> dict[str, Any]:
    """On the scores beside the headline one, keyed as they are."""
    true, given, groups = judged.true, judged.given, judged.groups
    if judged.classes:
        right = true == given
        return {
            key: {
                name: share_interval(right[side == number], groups[side == number])
                for number, name in enumerate(judged.classes)
                if name in scores[key]
            }
            for key, side in (("recall", true), ("precision", given))
        }
    if (count := scores["groups"]) < 2:
        return {}
    x, y = true - true.mean(), given - given.mean()
    columns = np.column_stack([x, y, x * x, y * y, x * y, judged.errors, judged.errors**2])
    x, y, xx, yy, xy, bias, squared = resampled_means(columns, groups).T
    found = {}
    with np.errstate(all="ignore"):
        # Each on a scale that has no ends, so that its interval stays within what is possible.
        for key, drawn, there, back in (
            ("bias", bias, np.positive, np.positive),
            ("r", (xy - x * y) / np.sqrt((xx - x * x) * (yy - y * y)), np.arctanh, np.tanh),
            ("rpd", np.sqrt((xx - x * x) / squared), np.log, np.exp),
        ):
            if scores[key] is not None and np.isfinite(there(drawn)).all():
                middle, half = (
                    there(scores[key]),
                    reach(count) * standard_error(there(drawn), count),
                )
                low, high = back(middle - half), back(middle + half)
                found[key] = bounds(standard_error(drawn, count), low, high)
    return found


def calibration(judged: Judged) -> dict[str, Any] | None:
    """`error` is the mean gap between confidence and accuracy, over tenths of confidence."""
    if not judged.has_confidence:
        return None
    tenth = (judged.confidence * _BINS).astype(int).clip(0, _BINS - 1)
    bins = [
        {
            "rows": int(own.sum()),
            "confidence": short(judged.confidence[own].mean()),
            "accuracy": short(1 - judged.errors[own].mean()),
        }
        for own in tenth == np.unique(tenth)[:, None]
    ]
    gaps = sum(each["rows"] * abs(each["confidence"] - each["accuracy"]) for each in bins)
    return {"error": short(gaps / len(tenth)), "bins": bins}


def group_errors(judged: Judged) -> Floats:
    """Each group's share of wrong rows, or its RMSE."""
    squared = np.bincount(judged.groups, judged.errors**2) / np.bincount(judged.groups)
    return np.asarray(squared if judged.classes else np.sqrt(squared))


def worst_groups(judged: Judged) -> list[dict[str, Any]]:
    rows, error = np.bincount(judged.groups), group_errors(judged)
    mean, unknown = (np.bincount(judged.groups, c) / rows for c in (judged.errors, judged.unknown))
    flags = judged.flags_unknown
    return [
        {
            "group": judged.group_names[group],
            "rows": int(rows[group]),
            "error": short(error[group]),
            "bias": None if judged.classes else short(mean[group]),
            "unknown_share": short(unknown[group]) if flags else None,
        }
        for group in np.lexsort((-rows, -error))[:MOST_GROUPS]
    ]


def worst_rows(judged: Judged) -> list[int]:
    """The wrong classes given with most confidence, or the numbers furthest out."""
    harm = np.abs(judged.errors) * judged.confidence
    return [int(row) for row in np.argsort(-harm, kind="stable")[:MOST_MISTAKES] if harm[row]]


def mistakes(judged: Judged) -> list[dict[str, Any]]:
    return [
        {
            "id": judged.data.ids[row],
            "group": judged.data.groups[row],
            "true": judged.labels[row],
            "predicted": judged.predictions[row],
            "confidence": short(judged.confidence[row]) if judged.has_confidence else None,
            "unknown": bool(judged.unknown[row]),
        }
        for row in worst_rows(judged)
    ]
