"""Scores and times a model on a labelled data set, through the line's own inference."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from sorter.inference.model import Model
from sorter.inference.predictions import far_from_training, judge_row, readings, trained_rows
from sorter.sensing.datasets import DataSet
from sorter_models.progress import say
from sorter_models.scores import Scores, score

# Below these, halving the error is no more than luck.
_LEAST_ROWS, _LEAST_ERRORS = 10, 8


def evaluate(model: Model, data: DataSet, *, plots: Path | None = None) -> dict[str, Any]:
    """`data` must fit the model, as it does from `read_for`."""
    card, labels = model.card, list[Any](data.labels or [])
    predictions, times_ms = list[Any](), list[float]()
    for row, name in enumerate(data.ids):
        given = readings(data, row)
        start = time.perf_counter()
        output = judge_row(model, name, given)
        times_ms.append(1e3 * (time.perf_counter() - start))
        predictions.append(output.label if card.classes else output.value)

    known = trained_rows(card, data)
    unseen = [row for row in range(len(data)) if row not in known]
    unseen_pairs = [labels[row] for row in unseen], [predictions[row] for row in unseen]
    unseen_scores = score(*unseen_pairs, card.classes) if unseen else None
    if unseen_scores is None:
        say("warning: the model was trained on all these rows; go by `at_training` instead")
    elif _too_good(unseen_scores, card.scores):
        say(
            "warning: `unseen` has under half the error of `at_training`. If these are converted "
            "copies or new scans of training items, go by `at_training` instead"
        )
    if not card.classes and (warning := far_from_training(card, predictions)):
        say(warning)
    report = {
        "model": str(model.path),
        "data": data.name,
        "target": card.target,
        "classes": card.classes,
        "unit": card.unit,
        "rows": len(data),
        "trained_on": len(known) if card.trained_on else None,
        "unseen": unseen_scores,
        "all": score(labels, predictions, card.classes),
        "at_training": card.scores,
        "latency_ms": {
            "p50": round(float(np.median(times_ms)), 4),
            "p99": round(float(np.percentile(times_ms, 99)), 4),
            "max": round(max(times_ms), 4),
            "bare_model": round(model.bare_ms(), 4),
        },
    }
    if plots is not None:
        from sorter_models.plots import write_plots  # scores alone need no matplotlib

        shown = unseen_pairs if unseen else (labels, predictions)
        title = f"{data.name}: {len(shown[0])} {'unseen' if unseen else 'training'} rows"
        report["plots"] = write_plots(plots, card, title, *shown, times_ms)
    return report


def _too_good(unseen: Scores, at_training: Scores) -> bool:
    """The only sign of training rows that were changed past recognition."""
    rows = unseen["rows"]
    if "accuracy" in unseen:
        expected = rows * (1 - at_training.get("accuracy", 1))
        return bool(expected >= _LEAST_ERRORS and rows * (1 - unseen["accuracy"]) < expected / 2)
    return bool(rows >= _LEAST_ROWS and unseen["rmse"] < at_training.get("rmse", 0) / 2)
