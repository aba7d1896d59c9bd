"""Scores and times a model on a labelled data set, through the line's own inference."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from sorter.inference.model import Model
from sorter.inference.predictions import judge_row, readings
from sorter.sensing.datasets import DataSet
from sorter_models.progress import say
from sorter_models.scores import score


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

    known = set(card.trained_on)
    unseen = [row for row in range(len(data)) if data.fingerprint(row) not in known]
    unseen_pairs = [labels[row] for row in unseen], [predictions[row] for row in unseen]
    if not unseen:
        say("warning: the model was trained on all these rows; go by `at_training` instead")
    report = {
        "model": str(model.path),
        "data": data.name,
        "target": card.target,
        "classes": card.classes,
        "unit": card.unit,
        "rows": len(data),
        "trained_on": len(data) - len(unseen) if known else None,
        "unseen": score(*unseen_pairs, card.classes) if unseen else None,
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
