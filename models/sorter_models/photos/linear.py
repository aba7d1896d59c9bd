"""Ridge regression on fixed features of several views of each photo."""

from typing import NamedTuple

import numpy as np

from sorter.sensing.arrays import Floats
from sorter_models.splits import Rows
from sorter_models.targets import Target

_PENALTIES = np.geomspace(1e-5, 30, 14)  # for each row, on standardised features


class Linear(NamedTuple):
    weights: Floats
    offset: Floats
    unseen: Floats  # each row's raw output from the other folds, calibrated as the weights are


def ridge(
    features: Floats, encoded: Floats, splits: list[tuple[Rows, Rows]], target: Target
) -> Linear:
    """`features` are views x rows x features. The penalty is chosen on each row's first view."""
    spread = features.std(axis=(0, 1))
    scale = 1 / (spread + 1e-3 * np.abs(features).mean(axis=(0, 1)) + 1e-9)

    def path(rows: Rows) -> tuple[Floats, Floats]:
        x = features[:, rows].reshape(-1, len(scale)) * scale
        centre, level = x.mean(axis=0), encoded[rows].mean(axis=0)
        x, y = x - centre, np.tile(encoded[rows] - level, (len(features), 1))
        sizes, axes = np.linalg.eigh(x.T @ x / len(x))
        weights = axes @ (axes.T @ (x.T @ y / len(x)) / (sizes + _PENALTIES[:, None])[..., None])
        return weights * scale[:, None], level - centre[None] @ weights

    unseen = np.zeros((len(_PENALTIES), *encoded.shape))
    for train, test in splits:
        weights, offsets = path(train)
        unseen[:, test] = features[0, test] @ weights + offsets
    errors = ((unseen - encoded) ** 2).sum(axis=2) * target.testable(encoded)
    best, honest = errors.sum(axis=1).argmin(), np.zeros(encoded.shape)
    for train, test in splits:  # each with the penalty that the other folds choose
        honest[test] = unseen[errors[:, train].sum(axis=1).argmin(), test]
    factor = target.sharpness(honest, encoded, most=30)
    weights, offsets = path(np.arange(len(encoded)))
    return Linear(factor * weights[best], factor * offsets[best, 0], factor * honest)
