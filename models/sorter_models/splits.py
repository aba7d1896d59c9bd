"""Splits rows so that a group, and copies of one reading, stay on one side."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

from sorter.sensing.datasets import DataSet

Rows = NDArray[np.intp]
FOLDS = 5


def linked_groups(data: DataSet) -> Rows:
    """A number for each row, the same for rows that share a group, a photo or a spectrum."""
    rows = np.arange(len(data))
    keys = [data.groups]
    for sensor in data.inputs:
        alone = data.only(sensor)
        keys.append([alone.fingerprint(row) for row in range(len(data))])
    twins = []
    for key in keys:
        _, first, which = np.unique(key, return_index=True, return_inverse=True)
        twins.append(first[which])
    ends = np.tile(rows, len(twins)), np.concatenate(twins)
    links = coo_array((np.ones(len(ends[0])), ends), shape=(len(data), len(data)))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.intp)


def folds(data: DataSet, seed: int, count: int = FOLDS) -> list[tuple[Rows, Rows]]:
    """(Training rows, test rows) for each fold; fewer folds if there are fewer groups."""
    return group_folds(linked_groups(data), seed, count, data.labels if data.classes else None)


def group_folds(
    groups: Rows, seed: int, count: int = FOLDS, classes: Sequence[Any] | None = None
) -> list[tuple[Rows, Rows]]:
    count = min(count, len(set(groups)))
    if count < 2:
        return []
    stratify = classes is not None and max(np.unique_counts(np.array(classes)).counts) >= count
    kind = StratifiedGroupKFold if stratify else GroupKFold
    with warnings.catch_warnings(action="ignore"):  # that a rare class misses some folds
        split = list(kind(count, shuffle=True, random_state=seed).split(groups, classes, groups))
    return [(train, test) for train, test in split if len(train) and len(test)]


def hold_out(data: DataSet, seed: int) -> tuple[Rows, Rows]:
    """About a fifth of the groups to test on, but never the last of a class."""
    train, test = folds(data, seed)[0]
    if data.classes:
        labels, groups = np.array(data.labels), linked_groups(data)
        lost = ~np.isin(labels, labels[train])
        test = test[~np.isin(groups[test], groups[lost])]
    return np.setdiff1d(np.arange(len(data)), test), test
