"""Scores predictions against labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Scores = dict[str, Any]


def score(labels: Sequence[Any], predictions: Sequence[Any], classes: list[str] | None) -> Scores:
    if classes is None:
        return _score_numbers(labels, predictions)
    index = {name: number for number, name in enumerate(classes)}
    confusion = np.zeros((len(classes), len(classes)), int)
    for label, prediction in zip(labels, predictions, strict=True):
        confusion[index[label], index[prediction]] += 1
    counts = confusion.sum(axis=1)
    recall = {name: confusion[i, i] / counts[i] for name, i in index.items() if counts[i]}
    return {
        "rows": len(labels),
        "accuracy": _short(np.trace(confusion) / len(labels)),
        "balanced_accuracy": _short(np.mean(list(recall.values()))),
        "recall": {name: _short(share) for name, share in recall.items()},
        "confusion": confusion.tolist(),
    }


def _score_numbers(labels: Sequence[float], predictions: Sequence[float]) -> Scores:
    errors = np.subtract(predictions, labels)
    squared, variance = np.mean(errors**2), np.var(labels)
    return {
        "rows": len(labels),
        "rmse": _short(np.sqrt(squared)),
        "mae": _short(np.abs(errors).mean()),
        "bias": _short(errors.mean()),
        "r2": _short(1 - squared / variance) if np.ptp(labels) > 0 else None,
    }


def _short(number: Any) -> float:
    return float(f"{number:.5g}")
