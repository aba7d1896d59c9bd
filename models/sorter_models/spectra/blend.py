"""A weighted mean of fits: on a small set the best one is largely luck, and stacking overfits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from onnx import TensorProto

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.graphs import Graph
from sorter_models.learners import Built, Fitted
from sorter_models.spectra.members import Member, Method
from sorter_models.spectra.views import View
from sorter_models.splits import Rows

# A share falls as these powers of the cross-validated squared error.
_AMONG_PENALTIES, _AMONG_MEMBERS = 15, 4


@dataclass
class Blend(Fitted):
    members: list[Member]  # whose outputs add up to its own
    description: str

    def raw(self, data: DataSet) -> Floats:
        assert data.spectra is not None
        outputs = [each.outputs(each.view.apply(data.spectra))[0] for each in self.members]
        return np.asarray(np.sum(outputs, axis=0))

    def build(self, graph: Graph) -> Built:
        total = graph.add("Sum", *(member.build(graph) for member in self.members))
        return Built(graph.add("Cast", total, to=TensorProto.FLOAT))


class Entrant:
    """One method on one view, cross-validated."""

    def __init__(
        self,
        method: Method,
        view: View,
        rows: Floats,
        encoded: Floats,
        splits: list[tuple[Rows, Rows]],
        seed: int,
    ) -> None:
        self.method, self.view = method, view
        self._fit_all = partial(method, view, rows, encoded, seed)
        paths = [
            method(view, rows[train], encoded[train], seed).outputs(rows[test])
            for train, test in splits
        ]
        errors = np.zeros((len(encoded), len(paths[0])))
        for (_, test), path in zip(splits, paths, strict=True):
            errors[test] = ((path - encoded[test]) ** 2).sum(axis=2).T
        self._shares = _shares(errors.mean(axis=0), _AMONG_PENALTIES)
        self.unseen = np.zeros(encoded.shape, np.float32)  # with penalties that other folds chose
        for (train, test), path in zip(splits, paths, strict=True):
            shares = _shares(errors[train].mean(axis=0), _AMONG_PENALTIES)
            self.unseen[test] = np.tensordot(shares, path, 1)
        self.errors: Floats = ((self.unseen - encoded) ** 2).sum(axis=1)

    @cached_property
    def member(self) -> Member:
        """Fitted to every row."""
        return self._fit_all().mixed(self._shares)


def best_of(entrants: Sequence[Entrant], most: int, rows: Rows) -> dict[Entrant, float]:
    """The best on these rows, in order, with their shares."""
    errors = np.array([entrant.errors[rows].mean() for entrant in entrants])
    best = np.argsort(errors, kind="stable")[:most]
    shares = _shares(errors[best], _AMONG_MEMBERS)
    return {entrants[place]: float(share) for place, share in zip(best, shares, strict=True)}


def _shares(errors: Floats, power: int) -> Floats:
    shares = ((errors.min() + 1e-12) / (errors + 1e-12)) ** power
    return np.asarray(shares / shares.sum())
