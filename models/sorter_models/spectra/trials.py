"""The rows and folds on which a baseline's settings are compared."""

from dataclasses import dataclass

import numpy as np

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.splits import Rows, group_folds, linked_groups
from sorter_models.targets import Target

_MOST_ROWS = 1000  # more would cost much and change few choices; the winner learns from all
MOST_SHARPNESS = 50.0
_TRIAL_SHARPNESS = 8.0  # turns a one-hot fit into logits


@dataclass(frozen=True, eq=False)
class Trial:
    target: Target
    spectra: Floats
    encoded: Floats
    groups: Rows
    splits: list[tuple[Rows, Rows]]

    @classmethod
    def of(cls, data: DataSet, target: Target, seed: int) -> "Trial":
        assert data.spectra is not None
        encoded = target.encode(data)
        rows = some_rows(encoded, _MOST_ROWS, seed)
        groups, every = linked_groups(data)[rows], np.arange(len(rows))
        classes = encoded[rows].argmax(axis=1).tolist() if target.classes else None
        splits = group_folds(groups, seed, classes=classes) or [(every, every)]
        return cls(target, data.spectra[rows], encoded[rows], groups, splits)

    def losses(self, unseen: Floats) -> Floats:
        """The mean loss of each of several fits' cross-validated outputs."""
        sharpness = _TRIAL_SHARPNESS if self.target.classes else 1.0
        return np.asarray(self.target.losses(sharpness * unseen, self.encoded).mean(axis=-1))

    def sharpness(self, unseen: Floats) -> float:
        return self.target.sharpness(unseen, self.encoded, most=MOST_SHARPNESS)


def some_rows(encoded: Floats, most: int, seed: int) -> Rows:
    """A random sample in the data's order, which has each class."""
    order = np.random.default_rng(seed).permutation(len(encoded))
    firsts = np.unique_all(encoded[order].argmax(axis=1)).indices
    return np.sort(np.r_[order[firsts], np.delete(order, firsts)][:most])
