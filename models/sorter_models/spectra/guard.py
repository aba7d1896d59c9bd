"""Adds to any model of spectra the flag for a spectrum unlike its training data."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.graphs import Graph
from sorter_models.learners import Built, Fitted
from sorter_models.novelty import Guard, guard_of, highest
from sorter_models.progress import warn
from sorter_models.spectra.traits import Traits
from sorter_models.splits import Rows, linked_groups

_TAIL = 0.01  # the share of training rows beyond a limit, before its margin
_AIM = 0.002  # of proper items, for each check
# The least that level, contrast and roughness may fall and rise, as logarithms. Averaged readings
# are smoother than the data's, and the outline's own check tells too much contrast.
_LEAST_FALL, _LEAST_RISE = np.array([0.2, 1.0, np.inf]), np.array([0.2, np.inf, 0.8])
_GAIN_SPREAD, _LEAST_NOISE = 0.02, 2e-4  # the latter is about a step of a 12-bit converter
_CORE = 0.75  # of each class
_WILD = 12.0  # a strangeness, by the core's limits
_MOST_WILD_SHARE, _MOST_WILD_ROWS = 0.05, 3  # whichever is more


@dataclass(frozen=True)
class _Checks:
    outline: Guard
    shape: Guard
    margin: float
    usual: Floats  # sizes
    per_fall: Floats
    per_rise: Floats

    @classmethod
    def of(cls, traits: list[Floats], groups: Rows, classes: Floats, seed: int) -> "_Checks":
        outlines, shapes, sizes = traits
        # Few groups show little of the tail, which is taken to fall as the distance to the fourth.
        margin = float(np.sqrt(max(1 / (len(set(groups)) + 1), _TAIL) / _AIM))
        labels, usual = classes.tolist(), np.median(sizes, axis=0)
        low, high = -highest(-sizes, _TAIL, labels), highest(sizes, _TAIL, labels)
        fall = np.maximum(np.sqrt(margin) * (usual - low), _LEAST_FALL)
        rise = np.maximum(np.sqrt(margin) * (high - usual), _LEAST_RISE)
        outline, shape = (guard_of(each, groups, seed, labels) for each in (outlines, shapes))
        return cls(outline, shape, margin, usual, -1 / fall, 1 / rise)

    def strangeness(self, outlines: Floats, shapes: Floats, sizes: Floats) -> Floats:
        far = np.maximum(self.outline.strangeness(outlines), self.shape.strangeness(shapes))
        off = sizes - self.usual
        out = np.maximum(off * self.per_fall, off * self.per_rise)
        return np.asarray(np.maximum(far / self.margin, (out**2).max(axis=1, keepdims=True)))

    def build(self, graph: Graph, outlines: str, shapes: str, sizes: str) -> str:
        margin, usual, *slopes = (
            np.asarray(each, np.float32)
            for each in (self.margin, self.usual, self.per_fall, self.per_rise)
        )
        far = graph.add("Max", self.outline.build(graph, outlines), self.shape.build(graph, shapes))
        off = graph.add("Sub", sizes, usual)
        out = graph.add("Max", *(graph.add("Mul", off, slope) for slope in slopes))
        worst = graph.add("ReduceMax", graph.add("Mul", out, out), [1])
        return graph.add("Max", graph.add("Div", far, margin), worst)


@dataclass
class Guarded(Fitted):
    model: Fitted
    traits: Traits
    checks: _Checks

    def __post_init__(self) -> None:
        model = self.model
        self.description, self.unseen, self.tried = model.description, model.unseen, model.tried
        self.photo_px = model.photo_px

    def raw(self, data: DataSet) -> Floats:
        return self.model.raw(data)

    def strangeness(self, data: DataSet) -> Floats:
        assert data.spectra is not None
        ours = self.checks.strangeness(*self.traits.apply(data.spectra))
        own = self.model.strangeness(data)
        return ours if own is None else np.asarray(np.maximum(ours, own))

    def build(self, graph: Graph) -> Built:
        ours = self.checks.build(graph, *self.traits.build(graph))
        raw, own = self.model.build(graph)
        return Built(raw, graph.add("Max", ours, own) if own else ours)


def guarded(fitted: Fitted, data: DataSet, seed: int) -> Fitted:
    assert data.spectra is not None
    spectra, groups = _as_on_a_line(data.spectra, seed), linked_groups(data)
    traits = Traits.of(spectra)
    seen = list(traits.apply(spectra))
    classes = np.array(data.labels) if data.classes else np.zeros(len(data))
    with threadpool_limits(1):  # the matrices are too small to gain from threads
        wild = _wild(seen, groups, classes, seed)
        kept = np.setdiff1d(np.arange(len(data)), wild)
        checks = _Checks.of([each[kept] for each in seen], groups[kept], classes[kept], seed)
    if len(wild):
        names = ", ".join(data.ids[row] for row in wild[:10]) + ", ..." * (len(wild) > 10)
        why = f"spectra like these are far from the rest, and will be unknown: {names}"
        warn("wild", why, *(data.ids[row] for row in wild[:10]))
    return Guarded(fitted, traits, checks)


def _as_on_a_line(spectra: Floats, seed: int) -> Floats:
    """With a little more noise, and a lamp that has drifted since its reference."""
    rng = np.random.default_rng(seed)
    noise = np.median(np.abs(np.diff(spectra, min(2, spectra.shape[1] - 1)))) / 4
    noise += _LEAST_NOISE * np.median(np.abs(spectra).max(axis=1))
    gains = rng.normal(1, _GAIN_SPREAD, (len(spectra), 1))
    return np.asarray(gains * spectra + rng.normal(0, noise, spectra.shape))


def _wild(traits: list[Floats], groups: Rows, classes: Floats, seed: int) -> Rows:
    """The few rows that are far beyond the limits of each class's most ordinary rows."""
    core = np.zeros(len(groups), bool)
    for name in np.unique(classes):
        own = classes == name
        offs = [np.abs(each[own] - np.median(each[own], axis=0)) for each in traits]
        offs = [offs[0].mean(axis=1), offs[1].mean(axis=1), *offs[2].T]
        odd = np.max([off / (np.median(off) + 1e-9) for off in offs], axis=0)
        core[own] = odd <= np.quantile(odd, _CORE, method="lower")
    checks = _Checks.of([each[core] for each in traits], groups[core], classes[core], seed)
    strangeness = checks.strangeness(*traits)[:, 0]
    most = max(int(_MOST_WILD_SHARE * len(groups)), min(_MOST_WILD_ROWS, len(groups) // 10))
    worst = np.argsort(-strangeness)[:most]
    return worst[strangeness[worst] > _WILD]
