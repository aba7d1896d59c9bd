"""Turns labels into what learners fit, and their raw outputs back into predictions.

A raw output is rows x classes of logits, or rows x 1 of the target in standard deviations.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.scores import Scores, score


@dataclass(frozen=True)
class Target:
    classes: list[str] | None
    mean: float = 0.0
    spread: float = 1.0
    lone: tuple[str, ...] = ()  # the classes of one group, which no fold can get right

    @classmethod
    def of(cls, data: DataSet) -> "Target":
        if data.classes:
            groups = Counter(
                label for label, _ in set(zip(data.labels or [], data.groups, strict=True))
            )
            return cls(data.classes, lone=tuple(c for c in data.classes if groups[c] == 1))
        numbers = np.array(data.labels)
        return cls(None, float(numbers.mean()), float(numbers.std()) or 1.0)

    @property
    def width(self) -> int:
        return len(self.classes) if self.classes else 1

    def encode(self, data: DataSet) -> Floats:
        """Rows x width: one-hot, or standardised."""
        labels = np.array(data.labels)[:, None]
        encoded = labels == self.classes if self.classes else (labels - self.mean) / self.spread
        return np.asarray(encoded, dtype=np.float64)

    def output(self, raw: Floats) -> Floats:
        """What the finished graph gives: probabilities, or the value in its own unit."""
        return np.asarray(softmax(raw, axis=-1) if self.classes else raw * self.spread + self.mean)

    def testable(self, encoded: Floats) -> Floats:
        """1 for each row, but 0 for those of a lone class."""
        return np.asarray(1 - encoded @ np.isin(self.classes or [""], self.lone))

    def losses(self, raw: Floats, encoded: Floats) -> Floats:
        """Each row's squared error; of the probabilities, so that one blunder cannot dominate."""
        given = softmax(raw, axis=-1) if self.classes else raw
        return np.asarray(((given - encoded) ** 2).sum(axis=-1) * self.testable(encoded))

    def sharpness(self, raw: Floats, encoded: Floats, most: float) -> float:
        """The factor on unseen rows' logits that makes their probabilities most truthful."""
        if not self.classes:
            return 1.0
        raw, encoded = (each[self.testable(encoded) > 0] for each in (raw, encoded))
        if not len(raw):
            return most / 4  # what such a model usually needs
        factors = np.geomspace(most / 100, most, 40)
        # As in Platt's method, so that a few rows, all right, are not taken for certainty.
        doubt = 1 / (len(raw) + 2)
        encoded = encoded * (1 - doubt) + doubt / self.width
        likelihoods = [(log_softmax(factor * raw, axis=1) * encoded).sum() for factor in factors]
        return float(factors[np.argmax(likelihoods)])

    def predictions(self, raw: Floats) -> list[Any]:
        if self.classes:
            return [self.classes[best] for best in raw.argmax(axis=1)]
        return list(self.output(raw)[:, 0].tolist())

    def score(self, raw: Floats, data: DataSet) -> Scores:
        assert data.labels is not None
        return score(data.labels, self.predictions(raw), self.classes)
