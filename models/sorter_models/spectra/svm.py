"""A support vector machine with a Gaussian kernel, tuned by grouped cross-validation."""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from onnx import TensorProto
from sklearn import config_context
from sklearn.svm import SVC, SVR

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.graphs import Graph
from sorter_models.learners import Built, Fitted
from sorter_models.spectra.kernels import build_squared_distances, rounded, squared_distances
from sorter_models.spectra.trials import Trial
from sorter_models.spectra.views import View
from sorter_models.splits import Rows

_COSTS = (1.0, 10.0, 100.0, 1e3, 1e4)
_GAMMAS = (0.001, 0.01, 0.1, 0.5, 3.0)  # for features whose variances sum to one
_SCOUTS = ((1e3, 0.01), (10.0, 0.1))  # these choose the views that get the whole grid
_FINALISTS = 3
_TUBES = (0.1, 0.02, 0.3)  # SVR's epsilon, in standard deviations
_STEPS_A_ROW = 300
_ABSENT = -1e3  # a class that was not in training loses to every other by this


class _Setting(NamedTuple):
    view: View
    cost: float
    gamma: float
    tube: float = _TUBES[0]


@dataclass(frozen=True)
class _Machine:
    """Of classes, each pair has a margin, and a class's logit is the sum of its hinge losses."""

    support: Rows
    weights: Floats  # support x outputs; a support vector's against each class
    offsets: Floats  # outputs, or classes x classes
    owners: Floats | None = None  # classes x support, one-hot

    def raw(self, near: Floats) -> Floats:
        if self.owners is None:
            return near @ self.weights + self.offsets
        sums = np.stack([near[:, own > 0] @ self.weights[own > 0] for own in self.owners], axis=1)
        margins = sums - sums.transpose(0, 2, 1) + self.offsets
        return np.asarray(np.minimum(margins - 1, 0).sum(axis=2))

    def build(self, graph: Graph, near: str) -> str:
        if self.owners is None:
            return graph.add("Add", graph.add("MatMul", near, self.weights), self.offsets)
        each = graph.add("Mul", graph.add("Unsqueeze", near, [2]), self.weights)
        sums = graph.add("MatMul", self.owners, each)
        margins = graph.add("Sub", sums, graph.add("Transpose", sums, perm=[0, 2, 1]))
        hinges = graph.add("Min", graph.add("Add", margins, self.offsets - 1), 0.0)
        return graph.add("ReduceSum", hinges, [2], keepdims=0)


@dataclass
class SvmModel(Fitted):
    setting: _Setting
    machine: _Machine
    vectors: Floats
    factor: float

    def __post_init__(self) -> None:
        view, cost, gamma, tube = self.setting
        kind = "SVC" if self.machine.owners is not None else f"SVR, epsilon {tube:g}"
        self.description = f"{kind}, C {cost:g}, gamma {gamma:g}, on: {view.name}"

    def raw(self, data: DataSet) -> Floats:
        assert data.spectra is not None
        squares = squared_distances(self.setting.view.apply(data.spectra), self.vectors)
        return self.factor * self.machine.raw(np.exp(-self.setting.gamma * squares))

    def build(self, graph: Graph) -> Built:
        squares = build_squared_distances(graph, self.setting.view.build(graph), self.vectors)
        near = graph.add("Exp", graph.add("Mul", squares, -self.setting.gamma))
        raw = graph.add("Mul", self.machine.build(graph, near), self.factor)
        return Built(graph.add("Cast", raw, to=TensorProto.FLOAT))


def tuned_svm(views: list[View], data: DataSet, trial: Trial) -> SvmModel:
    assert data.spectra is not None

    @lru_cache(maxsize=1)
    def kernel(view: View, gamma: float) -> Floats:
        rows = view.apply(trial.spectra)
        return np.asarray(np.exp(-gamma * squared_distances(rows, rows)))

    @cache
    def unseen(setting: _Setting) -> Floats:
        near, raw = kernel(setting.view, setting.gamma), np.zeros_like(trial.encoded)
        for train, test in trial.splits:
            machine = _fit(near[np.ix_(train, train)], trial.encoded[train], setting, "precomputed")
            raw[test] = machine.raw(near[np.ix_(test, train[machine.support])])
        return raw

    def loss(setting: _Setting) -> float:
        return float(trial.losses(unseen(setting) / 4 if data.classes else unseen(setting)))

    with config_context(assume_finite=True, skip_parameter_validation=True):
        views = sorted(views, key=lambda view: min(loss(_Setting(view, *s)) for s in _SCOUTS))
        grid = product(views[:_FINALISTS], _GAMMAS, _COSTS)
        best = min((_Setting(view, cost, gamma) for view, gamma, cost in grid), key=loss)
        around = product((1, 1 / 3, 3), (1, 1 / 3, 3), _TUBES[: 1 if data.classes else None])
        finer = (_Setting(best.view, c * best.cost, g * best.gamma, tube) for g, c, tube in around)
        best = min(finer, key=loss)
    rows = rounded(best.view.apply(data.spectra))
    machine = _fit(rows, trial.target.encode(data), best, "rbf")
    return SvmModel(best, machine, rows[machine.support], trial.sharpness(unseen(best)))


def _fit(rows: Floats, encoded: Floats, setting: _Setting, kernel: str) -> _Machine:
    steps, width = _STEPS_A_ROW * len(rows), encoded.shape[1]
    shared = {"kernel": kernel, "C": setting.cost, "gamma": setting.gamma, "max_iter": steps}
    if width == 1:
        svr = SVR(epsilon=setting.tube, **shared).fit(rows, encoded[:, 0])
        if not len(svr.support_):  # every row is within the tube
            return _Machine(np.zeros(1, np.intp), np.zeros((1, 1)), svr.intercept_)
        return _Machine(svr.support_, svr.dual_coef_.T, svr.intercept_)
    labels, seen = encoded.argmax(axis=1), np.asarray(encoded.any(axis=0))
    offsets = _ABSENT * (seen[None] * 1.0 - seen[:, None])
    if seen.sum() < 2:
        return _Machine(np.zeros(1, np.intp), np.zeros((1, width)), offsets, encoded[:1].T)
    svc = SVC(**shared).fit(rows, labels)
    owners = encoded[svc.support_]
    weights = np.zeros(owners.shape)
    weights[seen & (owners == 0)] = np.abs(svc.dual_coef_.T).ravel()
    first, second = svc.classes_[np.array(np.triu_indices(seen.sum(), 1))]
    # scikit-learn turns the sign round when there are just two classes.
    offsets[first, second] = -svc.intercept_ if seen.sum() == 2 else svc.intercept_
    offsets[second, first] = -offsets[first, second]
    return _Machine(svc.support_, weights, offsets, owners.T)
