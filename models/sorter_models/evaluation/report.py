"""Scores and times a model on a labelled data set, with its training rows kept apart."""

from typing import Any

import numpy as np

from sorter.inference.model import Model
from sorter.inference.predictions import far_from_training, trained_rows
from sorter.sensing.datasets import DataSet
from sorter_models.evaluation import findings
from sorter_models.evaluation.judged import Judged, judge_timed
from sorter_models.evaluation.page import render
from sorter_models.evaluation.robustness import Trial
from sorter_models.evaluation.thresholds import thresholds
from sorter_models.progress import say
from sorter_models.scores import Scores

# Below these, halving the error is no more than luck.
_LEAST_ROWS, _LEAST_ERRORS = 10, 8


def evaluate(
    model: Model,
    data: DataSet,
    *,
    page: bool = False,
    robustness: bool = False,
    scale: str | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """`data` must fit the model, as it does from `read_for`. `page` adds the HTML as that key."""
    card, known = model.card, trained_rows(model.card, data)
    every, times_ms = judge_timed(model, data)
    unseen = [row for row in range(len(data)) if row not in known]
    examined = every.subset(unseen) if known and unseen else every
    scores = examined.scores()
    warnings = _warnings(every, known, scores if unseen else None)
    for warning in warnings:
        say(warning)
    trial = Trial(examined, scale, seed) if robustness else None
    report = {
        "model": str(model.path),
        "data": data.name,
        "target": card.target,
        "classes": card.classes,
        "unit": card.unit,
        "rows": len(data),
        "trained_on": len(known) if card.trained_on else None,
        "unseen": scores if unseen else None,
        "all": scores if examined is every else every.scores(),
        "at_training": card.scores,
        "latency_ms": {
            "p50": round(float(np.median(times_ms)), 4),
            "p99": round(float(np.percentile(times_ms, 99)), 4),
            "max": round(max(times_ms), 4),
            "bare_model": round(model.bare_ms(), 4),
        },
        "examined": "unseen" if unseen else "all",
        "dead_sensor": _with_each_sensor_dead(examined),
        "details": {
            "intervals": findings.intervals(examined, scores),
            "calibration": findings.calibration(examined),
            "thresholds": thresholds(examined),
            "groups": findings.worst_groups(examined),
            "mistakes": findings.mistakes(examined),
        },
        "robustness": trial.report() if trial else None,
    }
    return report | {"page": render(report, examined, trial, warnings)} if page else report


def _with_each_sensor_dead(judged: Judged) -> dict[str, Scores] | None:
    """By the sensor that is dead."""
    model, data = judged.model, judged.data
    if not model.card.either_sensor or len(data.inputs) < 2:
        return None
    return {
        dead: judge_timed(model, data.only(left))[0].headline()
        for dead, left in zip(data.inputs, reversed(data.inputs), strict=True)
    }


def _warnings(every: Judged, known: set[int], unseen: Scores | None) -> list[str]:
    card, data, found = every.model.card, every.data, list[str]()
    if unseen is None:
        return ["warning: the model was trained on all these rows; go by `at_training` instead"]
    if _too_good(unseen, card.scores):
        found.append(
            "warning: `unseen` has under half the error of `at_training`. If these are converted "
            "copies or new scans of training items, go by `at_training` instead"
        )
    trained = {data.groups[row] for row in known}
    if akin := sum(group in trained for group in data.groups) - len(known):
        found.append(
            f"warning: {akin} of the {unseen['rows']} unseen rows share a group with a training "
            "row, which flatters the score"
        )
    if card.trained_on and card.wavelengths_nm and data.spectra is None:
        found.append("warning: without their spectra, training rows are taken for unseen ones")
    if not card.classes and (warning := far_from_training(card, every.predictions)):
        found.append(warning)
    return found


def _too_good(unseen: Scores, at_training: Scores) -> bool:
    """The only sign of training rows that were changed past recognition."""
    rows = unseen["rows"]
    if "accuracy" in unseen:
        expected = rows * (1 - at_training.get("accuracy", 1))
        return bool(expected >= _LEAST_ERRORS and rows * (1 - unseen["accuracy"]) < expected / 2)
    return bool(rows >= _LEAST_ROWS and unseen["rmse"] < at_training.get("rmse", 0) / 2)
