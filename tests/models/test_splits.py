import numpy as np
import pytest

from sorter.sensing.datasets import DataSet
from sorter_models.splits import folds, hold_out, linked_groups


def spectra_set(groups, labels):
    spectra = np.random.default_rng(0).normal(size=(len(groups), 3))
    ids = [str(row) for row in range(len(groups))]
    return DataSet("set", ids, groups, "label", labels, np.arange(900.0, 903), spectra)


@pytest.mark.parametrize("labels", [["a", "b"] * 30, [float(row) for row in range(60)]])
def test_each_row_is_tested_once_and_never_beside_its_own_group(labels):
    groups = np.array([str(row // 3) for row in range(60)])
    splits = folds(spectra_set(groups.tolist(), labels), seed=1)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(60))
    assert not any(set(groups[train]) & set(groups[test]) for train, test in splits)


def test_copies_of_a_reading_tie_their_groups_together():
    data = spectra_set(["a", "a", "b", "b", "c"], ["x"] * 5)
    data.spectra[2] = data.spectra[1]
    assert linked_groups(data).tolist() == [0, 0, 0, 0, 1]


@pytest.mark.parametrize("seed", range(8))
def test_the_only_group_of_a_class_is_never_held_out(seed):
    data = spectra_set([str(row) for row in range(11)], ["common"] * 10 + ["rare"])
    train, test = hold_out(data, seed)
    assert 10 in train
    assert len(test) > 0
