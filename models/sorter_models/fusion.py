"""Joins a photo model and a spectrum model, each weighted by how it does on unseen groups."""

from dataclasses import dataclass

import numpy as np

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.graphs import Graph
from sorter_models.learners import Fitted, Learner, out_of_fold
from sorter_models.splits import Rows, linked_groups
from sorter_models.targets import Target

_FOLDS = 3  # each costs a whole training of the network
_NEGLIGIBLE_LOSS = 0.01


@dataclass(frozen=True)
class FusedModel:
    parts: dict[str, Fitted]  # by sensor
    weights: dict[str, float]

    @property
    def photo_px(self) -> int | None:
        return self.parts["photo"].photo_px

    @property
    def description(self) -> str:
        parts = self.parts.items()
        return " + ".join(f"{self.weights[name]:.2f} x {part.description}" for name, part in parts)

    def raw(self, data: DataSet) -> Floats:
        weighted = [self.weights[name] * part.raw(data) for name, part in self.parts.items()]
        return np.asarray(np.sum(weighted, axis=0))

    def build(self, graph: Graph) -> str:
        weighted = [
            graph.add("Mul", part.build(graph), np.float32(self.weights[name]))
            for name, part in self.parts.items()
        ]
        return graph.add("Sum", *weighted)


def fuse(learners: dict[str, Learner], seed: int) -> Learner:
    def learn(data: DataSet, target: Target) -> FusedModel:
        encoded = target.encode(data)
        parts, factors, unseen = {}, {}, {}
        for sensor, learner in learners.items():
            raw = out_of_fold(learner, data.only(sensor), target, seed, _FOLDS)
            factors[sensor] = target.sharpness(raw, encoded, most=3)
            unseen[sensor] = factors[sensor] * raw
            parts[sensor] = learner(data.only(sensor), target)
        share = photo_share(unseen, encoded, linked_groups(data), target)
        shares = {"photo": share, "spectrum": 1 - share}
        return FusedModel(parts, {sensor: shares[sensor] * factors[sensor] for sensor in parts})

    return learn


def photo_share(unseen: dict[str, Floats], encoded: Floats, groups: Rows, target: Target) -> float:
    """The best mix if it clearly beats the better sensor, and otherwise that sensor alone."""
    shares = np.linspace(0, 1, 11)
    mixes = [share * unseen["photo"] + (1 - share) * unseen["spectrum"] for share in shares]
    losses = target.losses(np.array(mixes), encoded)
    means = losses.mean(axis=1)
    if target.classes and means.max() < _NEGLIGIBLE_LOSS:  # neither sensor errs, so hear both
        return 0.5
    alone, best = 0 if means[0] <= means[-1] else -1, means.argmin()
    gains = np.bincount(groups, weights=losses[alone] - losses[best])
    clearly = gains.mean() > gains.std() / np.sqrt(len(gains))
    return float(shares[best if clearly else alone])
