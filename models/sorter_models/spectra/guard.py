"""Adds to any model of spectra the flag for a spectrum unlike its training data."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.graphs import Graph
from sorter_models.learners import Built, Fitted
from sorter_models.novelty import Guard, guard_of
from sorter_models.spectra.pretreatment import Pretreatment
from sorter_models.splits import linked_groups

_BINS = 32
_MARGIN = 3.0


@dataclass
class Guarded(Fitted):
    model: Fitted
    checks: list[tuple[Pretreatment, Guard]]

    def __post_init__(self) -> None:
        model = self.model
        self.description, self.unseen, self.tried = model.description, model.unseen, model.tried

    def raw(self, data: DataSet) -> Floats:
        return self.model.raw(data)

    def strangeness(self, data: DataSet) -> Floats:
        assert data.spectra is not None
        each = [guard.strangeness(view.apply(data.spectra)) for view, guard in self.checks]
        return np.asarray(np.max(each, axis=0) / _MARGIN)

    def build(self, graph: Graph) -> Built:
        each = [
            guard.build(graph, graph.add("Cast", view.build(graph), to=TensorProto.FLOAT))
            for view, guard in self.checks
        ]
        worst = graph.add("Div", graph.add("Max", *each), np.float32(_MARGIN))
        return Built(self.model.build(graph).raw, worst)


def guarded(fitted: Fitted, data: DataSet, seed: int) -> Fitted:
    assert data.spectra is not None
    bands, groups = data.spectra.shape[1], linked_groups(data)
    views = [Pretreatment("", bands, -(-bands // _BINS), np.ones(1), snv) for snv in (False, True)]
    return Guarded(fitted, [(v, guard_of(v.apply(data.spectra), groups, seed)) for v in views])
