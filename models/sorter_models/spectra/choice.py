"""Spectrum models: ridge regression, straight or through a Gaussian kernel.

Every pretreatment, scaling, kernel and penalty is cross-validated by group, and the best few
are averaged, since on a small set the single best is largely luck. Classes are fitted one-hot.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_limits

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.graphs import Graph
from sorter_models.learners import Built, Fitted, Learner, Options
from sorter_models.spectra.pretreatment import Pretreatment, pretreatments
from sorter_models.splits import Rows, folds
from sorter_models.targets import Target

_PENALTIES = np.geomspace(1e-6, 1e3, 19)  # for features whose variances sum to about one
_GAMMAS = {"ridge": (0.0,), "kernel-ridge": (0.0, 0.1, 0.7)}  # 0 stands for no kernel
_MOST_LANDMARKS = 256  # the kernel compares an item with these training rows alone
_MEMBERS = 4
_TRIAL_SHARPNESS = 8.0


@dataclass(frozen=True)
class _Features:
    pretreatment: Pretreatment
    centre: Floats
    scale: Floats
    gamma: float
    landmarks: Floats

    def of(self, treated: Floats) -> Floats:
        rows = (treated - self.centre) * self.scale
        return rbf_kernel(rows, self.landmarks, gamma=self.gamma) if self.gamma else rows

    def build(self, graph: Graph) -> str:
        treated = self.pretreatment.build(graph)
        rows = graph.add("Mul", graph.add("Sub", treated, self.centre), self.scale)
        if not self.gamma:
            return rows
        stored = graph.add("Cast", self.landmarks.T.astype(np.float32), to=TensorProto.DOUBLE)
        twice = graph.add("Mul", graph.add("MatMul", rows, stored), 2.0)
        own = graph.add("ReduceSumSquare", rows, [1])
        squares = graph.add("Add", own, (self.landmarks**2).sum(axis=1))
        return graph.add("Exp", graph.add("Mul", graph.add("Sub", twice, squares), self.gamma))


@dataclass(frozen=True)
class _Member:
    features: _Features
    weights: Floats
    offset: Floats
    loss: float
    unseen: Floats  # its cross-validated outputs


@dataclass
class RidgeModel(Fitted):
    members: list[_Member]
    factor: float

    def __post_init__(self) -> None:
        self.description = "the mean of ridge fits on: " + "; ".join(
            member.features.pretreatment.name + ", kernel" * bool(member.features.gamma)
            for member in self.members
        )

    def raw(self, data: DataSet) -> Floats:
        assert data.spectra is not None
        outputs = [
            m.features.of(m.features.pretreatment.apply(data.spectra)) @ m.weights + m.offset
            for m in self.members
        ]
        return np.asarray(self.factor * np.sum(outputs, axis=0))

    def build(self, graph: Graph) -> Built:
        total: str | Floats = np.sum([member.offset for member in self.members], axis=0)
        for member in self.members:
            product = graph.add("MatMul", member.features.build(graph), member.weights)
            total = graph.add("Add", total, product)
        return Built(graph.add("Cast", graph.add("Mul", total, self.factor), to=TensorProto.FLOAT))


def learner(arch: str, options: Options) -> Learner:
    def learn(data: DataSet, target: Target) -> RidgeModel:
        assert data.spectra is not None
        encoded, every = target.encode(data), np.arange(len(data))
        splits = folds(data, options.seed) or [(every, every)]
        with threadpool_limits(1):  # the matrices are too small to gain from threads
            tried = [
                _fit(features, treated, encoded, splits, target)
                for features, treated in _candidates(
                    data.spectra, _GAMMAS.get(arch, _GAMMAS["kernel-ridge"]), options.seed
                )
            ]
        best = sorted(tried, key=lambda member: member.loss)[:_MEMBERS]
        unseen = np.mean([member.unseen for member in best], axis=0)
        factor = target.sharpness(unseen, encoded, most=20) / len(best)
        return RidgeModel(best, factor)

    return learn


def _candidates(
    spectra: Floats, gammas: tuple[float, ...], seed: int
) -> Iterator[tuple[_Features, Floats]]:
    chosen = np.random.default_rng(seed).permutation(len(spectra))[:_MOST_LANDMARKS]
    for pretreatment in pretreatments(spectra.shape[1]):
        treated = pretreatment.apply(spectra)
        centre, spread = treated.mean(axis=0), treated.std(axis=0)
        typical = np.sqrt(np.mean(spread**2))
        if typical <= pretreatment.rounding(spectra):
            typical = np.inf
        # One scale for all bands, or each its own; the floor keeps a dead band from counting.
        for spreads in (np.full_like(spread, typical), np.maximum(spread, 0.01 * typical)):
            scale = 1 / (spreads * np.sqrt(len(spread)))
            stored = ((treated[chosen] - centre) * scale).astype(np.float32)
            for gamma in gammas:
                landmarks = stored[: len(stored) if gamma else 0].astype(np.float64)
                yield _Features(pretreatment, centre, scale, gamma, landmarks), treated


def _fit(
    features: _Features,
    treated: Floats,
    encoded: Floats,
    splits: list[tuple[Rows, Rows]],
    target: Target,
) -> _Member:
    rows = features.of(treated)
    basis = np.eye(rows.shape[1])
    if features.gamma:  # Nystrom's basis, in which a plain penalty is the kernel's own
        sizes, axes = np.linalg.eigh(rbf_kernel(features.landmarks, gamma=features.gamma))
        basis = axes[:, sizes > 1e-9] / np.sqrt(sizes[sizes > 1e-9])
        rows = rows @ basis
    unseen = np.zeros((len(_PENALTIES), *encoded.shape))
    for train, test in splits:
        weights, offsets = _ridge_path(rows[train], encoded[train])
        unseen[:, test] = rows[test] @ weights + offsets
    sharpness = _TRIAL_SHARPNESS if target.classes else 1.0
    losses = target.losses(sharpness * unseen, encoded).mean(axis=1)
    best = int(losses.argmin())
    weights, offsets = _ridge_path(rows, encoded)
    return _Member(
        features, basis @ weights[best], offsets[best], float(losses[best]), unseen[best].copy()
    )


def _ridge_path(rows: Floats, encoded: Floats) -> tuple[Floats, Floats]:
    """Weights and offsets for every penalty, from one decomposition."""
    centre, level = rows.mean(axis=0), encoded.mean(axis=0)
    x, y = rows - centre, encoded - level
    wide = len(x) < x.shape[1]
    sizes, axes = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    shrunk = axes.T @ (y if wide else x.T @ y) / (sizes + _PENALTIES[:, None])[..., None]
    weights = (x.T @ axes if wide else axes) @ shrunk
    return weights, level - centre[None] @ weights
