"""Scores predictions against labels, and says how far other groups might move the score."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sorter.sensing.arrays import Floats
from sorter.sensing.intervals import reach as reach
from sorter.sensing.intervals import short as short

Scores = dict[str, Any]
_RESAMPLES = 1000
_MOST_BUNDLES = 1000


def score(labels: Sequence[Any], predictions: Sequence[Any], classes: list[str] | None) -> Scores:
    """For a number, `rmse` is the RMSEP, `r` the correlation, `rpd` the labels' SD over RMSEP."""
    if classes is None:
        return _score_numbers(labels, predictions)
    index = {name: number for number, name in enumerate(classes)}
    confusion = np.zeros((len(classes), len(classes)), int)
    for label, prediction in zip(labels, predictions, strict=True):
        confusion[index[label], index[prediction]] += 1
    right, counts, given = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    recall = {name: right[i] / counts[i] for name, i in index.items() if counts[i]}
    return {
        "rows": len(labels),
        "accuracy": short(right.sum() / len(labels)),
        "balanced_accuracy": short(np.mean(list(recall.values()))),
        "recall": {name: short(share) for name, share in recall.items()},
        "precision": {name: short(right[i] / given[i]) for name, i in index.items() if given[i]},
        "confusion": confusion.tolist(),
    }


def _score_numbers(labels: Sequence[float], predictions: Sequence[float]) -> Scores:
    errors = np.subtract(predictions, labels)
    squared, varies = np.mean(errors**2), np.ptp(labels) > 0
    return {
        "rows": len(labels),
        "rmse": short(np.sqrt(squared)),
        "mae": short(np.abs(errors).mean()),
        "bias": short(errors.mean()),
        "r": short(np.corrcoef(labels, predictions)[0, 1])
        if varies and np.ptp(predictions) > 0
        else None,
        "r2": short(1 - squared / np.var(labels)) if varies else None,
        "rpd": short(np.std(labels, ddof=1) / np.sqrt(squared)) if varies and squared else None,
    }


def interval(
    labels: Sequence[Any],
    predictions: Sequence[Any],
    groups: ArrayLike,
    classes: list[str] | None,
    seed: int = 0,
) -> Scores | None:
    """`standard_error`, and `low` to `high` at 95%, of the accuracy or the RMSE.

    None for a single group, which says nothing of how groups differ.
    """
    if classes is not None:
        return share_interval(np.equal(labels, predictions), groups, seed)
    if (count := len(np.unique(groups))) < 2:
        return None
    squared = np.subtract(predictions, labels) ** 2
    rmse = np.sqrt(squared.mean())
    error = standard_error(np.sqrt(resampled_means(squared[:, None], groups, seed)), count)
    # In proportion, since an RMSE errs further upwards than downwards.
    factor = np.exp(reach(count) * error / rmse) if rmse else 1.0
    return bounds(error, rmse / factor, rmse * factor)


def share_interval(hits: ArrayLike, groups: ArrayLike, seed: int = 0) -> Scores | None:
    """Wilson's interval, for as many independent rows as the resampled groups are worth."""
    if (count := len(np.unique(groups))) < 2:
        return None
    column = np.asarray(hits, float)[:, None]
    rows, share = len(column), column.mean()
    error = standard_error(resampled_means(column, groups, seed), count)
    # As if one more group had gone wholly the other way: with no miss, each group counts once.
    size = rows / count
    worth = rows / max(1, ((error * rows) ** 2 + size**2) / (rows * share * (1 - share) + size))
    pull = (reach(count) if error else 1.96) ** 2 / worth
    middle, half = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = np.round([(middle - half) / (1 + pull), (middle + half) / (1 + pull)], 9) + 0.0
    return bounds(error if 0 < share < 1 else 1 / (count + 1), low, high)


def resampled_means(columns: Floats, groups: ArrayLike, seed: int = 0) -> Floats:
    """Resamples x columns: the means over rows, with the groups drawn again with replacement."""
    rng = np.random.default_rng(seed)
    names, numbers = np.unique_inverse(groups)
    # Random bundles of groups are as independent as the groups, and bound the work.
    count = min(len(names), _MOST_BUNDLES)
    bundles = (rng.permutation(len(names)) % count)[numbers]
    drawn = rng.integers(count, size=(_RESAMPLES, count))
    sums = [np.bincount(bundles, column)[drawn].sum(axis=1) for column in columns.T]
    return np.asarray((sums / np.bincount(bundles)[drawn].sum(axis=1)).T)


def standard_error(resampled: Floats, groups: int) -> float:
    return float(resampled.std() * np.sqrt(groups / (groups - 1)))


def bounds(error: float, low: float, high: float) -> Scores:
    return {"standard_error": short(error), "low": short(low), "high": short(high)}
