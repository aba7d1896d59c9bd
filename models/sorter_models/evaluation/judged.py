"""A model's outputs for labelled rows, through the line's own inference."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sorter.core.outputs import Output
from sorter.inference.model import Model
from sorter.inference.predictions import judge_row, readings
from sorter.sensing.datasets import DataSet
from sorter_models.scores import Scores, interval, score, short


class Judged:
    """Classes and groups are held as numbers, so that long names cost nothing."""

    def __init__(self, model: Model, data: DataSet, outputs: Sequence[Output]) -> None:
        self.model, self.data, self.outputs = model, data, outputs
        self.classes = model.card.classes
        self.labels = list[Any](data.labels or [])
        self.predictions = list[Any](o.label if self.classes else o.value for o in outputs)
        self.true = _numbered(self.labels, self.classes)
        self.given = _numbered(self.predictions, self.classes)
        self.group_names = list(dict.fromkeys(data.groups))
        self.groups = _numbered(data.groups, self.group_names)
        self.has_confidence = bool(self.classes) and model.gives_confidence
        self.confidence = np.array([output.confidence for output in outputs])
        self.flags_unknown = model.flags_unknown
        self.unknown = np.array([output.unknown for output in outputs])
        # 1 for a wrong class; for a number, by how much it is too high.
        self.errors = 1.0 * (self.given != self.true) if self.classes else self.given - self.true

    def subset(self, rows: Iterable[int]) -> "Judged":
        rows = list(rows)
        return Judged(self.model, self.data.subset(rows), [self.outputs[row] for row in rows])

    def scores(self) -> Scores:
        return score(self.labels, self.predictions, self.classes) | {
            "groups": len(self.group_names),
            "interval": interval(list(self.true), list(self.given), self.groups, self.classes),
            "unknown_share": short(self.unknown.mean()) if self.flags_unknown else None,
        }

    def headline(self) -> Scores:
        scores, key = self.scores(), "accuracy" if self.classes else "rmse"
        return {name: scores[name] for name in (key, "interval", "unknown_share")}


def judge_timed(model: Model, data: DataSet) -> tuple[Judged, list[float]]:
    """Also each row's time in ms, from its readings to its output."""
    outputs, times_ms = list[Output](), list[float]()
    for row, name in enumerate(data.ids):
        given = readings(data, row)
        start = time.perf_counter()
        outputs.append(judge_row(model, name, given))
        times_ms.append(1e3 * (time.perf_counter() - start))
    return Judged(model, data, outputs), times_ms


def _numbered(values: Sequence[Any], names: list[str] | None) -> Any:
    if names is None:
        return np.array(values, float)
    numbers = {name: number for number, name in enumerate(names)}
    return np.array([numbers[value] for value in values])
