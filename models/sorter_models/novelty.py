"""Tells an unfamiliar item by the Mahalanobis distance of some features from the training rows'."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sorter.sensing.arrays import Floats
from sorter_models.graphs import Graph
from sorter_models.splits import Rows, group_folds

_MOST_AXES = 96
_FLAGGED = 0.01  # of proper items, were the distances' tail as the margin takes it to be
_MARGIN = 1.15
_OF_A_CLASS = 0.9


@dataclass(frozen=True)
class Guard:
    """Beyond the main axes, all directions count alike: too few rows show their own spreads."""

    centre: Floats
    scale: Floats
    axes: Floats  # features x axes, orthonormal
    extra: Floats  # each axis's weight, less that of the rest
    rest: float

    def strangeness(self, features: Floats) -> Floats:
        """Rows x 1, above 1 for an unfamiliar row."""
        rows = (features - self.centre) * self.scale
        along = (rows @ self.axes) ** 2 @ self.extra[:, None]
        return np.asarray(along + self.rest * (rows**2).sum(axis=1, keepdims=True))

    def build(self, graph: Graph, features: str) -> str:
        """`features` are float32."""
        centre, scale, axes, extra, rest = (
            np.asarray(each, np.float32)
            for each in (self.centre, self.scale, self.axes, self.extra[:, None], self.rest)
        )
        rows = graph.add("Mul", graph.add("Sub", features, centre), scale)
        placed = graph.add("MatMul", rows, axes)
        along = graph.add("MatMul", graph.add("Mul", placed, placed), extra)
        everywhere = graph.add("Mul", graph.add("ReduceSumSquare", rows, [1]), rest)
        return graph.add("Add", along, everywhere)


def highest(values: Floats, tail: float, labels: Sequence[Any] | None = None) -> Floats:
    """Down each column: the value that only this share of rows pass, and that no class mostly does.

    Otherwise a rare class would itself be the tail, and be flagged though it was trained on.
    """
    limits = [np.quantile(values, 1 - tail, axis=0)]
    if labels is not None and isinstance(labels[0], str):
        classes = np.resize(labels, len(values))
        limits += [np.quantile(values[classes == c], _OF_A_CLASS, axis=0) for c in set(classes)]
    return np.asarray(np.max(limits, axis=0))


def guard_of(
    features: Floats, groups: Rows, seed: int, labels: Sequence[Any] | None = None
) -> Guard:
    """Its limit comes from each group's distances to the other groups."""
    distances = np.zeros(len(features))
    every = np.arange(len(features))
    for train, test in group_folds(groups, seed, 10) or [(every, every)]:
        distances[test] = _fit(features[train]).strangeness(features[test])[:, 0]
    limit = max(_MARGIN * float(highest(distances, _FLAGGED, labels)), 1e-9)
    guard = _fit(features)
    return replace(guard, extra=guard.extra / limit, rest=guard.rest / limit)


def _fit(features: Floats) -> Guard:
    features = np.asarray(features, np.float64)
    centre, spread = features.mean(axis=0), features.std(axis=0)
    scale = 1 / (spread + 0.1 * spread.mean() + 1e-4 * np.abs(centre).mean() + 1e-12)
    rows = (features - centre) * scale
    sizes, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    count = min(_MOST_AXES, len(rows) // 3, len(sizes))
    floor = max(float(sizes[::-1][count:].mean()) if count < len(sizes) else 0.0, 0.01)
    sizes, axes = sizes[::-1][:count], axes[:, ::-1][:, :count]
    return Guard(centre, scale, axes, 1 / (sizes + floor) - 1 / floor, 1 / floor)
