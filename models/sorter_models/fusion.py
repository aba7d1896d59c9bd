"""Joins a photo model and a spectrum model, each weighted by how it does on unseen groups."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.graphs import Graph
from sorter_models.learners import Built, Fitted, Learner, Unseen, out_of_fold
from sorter_models.spectra.guard import guarded
from sorter_models.splits import Rows, linked_groups
from sorter_models.targets import Target

_NEGLIGIBLE_LOSS = 0.01
_LEAST_SHARE = 1e-6  # so that a sensor with no say has all of it once the other is dead


@dataclass
class FusedModel(Fitted):
    """With one sensor dead it is the other's own model."""

    parts: dict[str, Fitted]  # by sensor, the photo's first
    shares: dict[str, float]
    factor: float  # calibrates the mix
    alone: dict[str, Floats]  # each part's raw outputs for the rows of `unseen`
    either_sensor = True

    def __post_init__(self) -> None:
        parts = self.parts.items()
        self.photo_px = self.parts["photo"].photo_px
        self.description = " + ".join(f"{self.shares[n]:.2f} x {p.description}" for n, p in parts)
        self.tried = [t._replace(name=f"{n}, {t.name}") for n, part in parts for t in part.tried]

    def raw(self, data: DataSet) -> Floats:
        if len(data.inputs) == 1:
            return self.parts[data.inputs[0]].raw(data)
        weighted = [self.shares[name] * part.raw(data) for name, part in self.parts.items()]
        return np.asarray(self.factor * np.sum(weighted, axis=0))

    def strangeness(self, data: DataSet) -> Floats:
        own = [self.parts[name].strangeness(data) for name in data.inputs]
        return np.asarray(np.max([each for each in own if each is not None], axis=0))

    def build(self, graph: Graph) -> Built:
        present = graph.input("present", TensorProto.FLOAT, 2)
        zero, weights, raws, flags = np.float32(0), [], [], []
        for column, (name, part) in enumerate(self.parts.items()):
            own = graph.add("Gather", present, [column], axis=1)
            there, built = graph.add("Greater", own, zero), part.build(graph)
            weights.append(graph.add("Mul", own, np.float32(self.shares[name] + _LEAST_SHARE)))
            # Chosen, not multiplied: what stands in for a dead sensor may give no number.
            raws.append(graph.add("Where", there, graph.add("Mul", built.raw, weights[-1]), zero))
            if built.strangeness:
                flags.append(graph.add("Where", there, built.strangeness, zero))
        mix = graph.add("Div", graph.add("Sum", *raws), graph.add("Sum", *weights))
        factor = graph.add("Pow", np.float32(self.factor), graph.add("ReduceMin", present, [1]))
        return Built(graph.add("Mul", mix, factor), graph.add("Max", *flags))


def fuse(learners: dict[str, Learner], seed: int) -> Learner:
    def learn(data: DataSet, target: Target) -> FusedModel:
        parts, unseen = dict[str, Fitted](), dict[str, Unseen]()
        for sensor, learner in learners.items():
            own = data.only(sensor)
            parts[sensor] = learner(own, target)
            unseen[sensor] = parts[sensor].unseen or out_of_fold(learner, own, target, seed)
        parts["spectrum"] = guarded(parts["spectrum"], data.only("spectrum"), seed)
        rows = np.intersect1d(unseen["photo"].rows, unseen["spectrum"].rows)
        alone = {name: own.raw[np.searchsorted(own.rows, rows)] for name, own in unseen.items()}
        encoded = target.encode(data)[rows]
        share = photo_share(alone, encoded, linked_groups(data)[rows], target) if len(rows) else 0.5
        mix = share * alone["photo"] + (1 - share) * alone["spectrum"]
        factor = target.sharpness(mix, encoded, most=3) if 0 < share < 1 else 1.0
        model = FusedModel(parts, {"photo": share, "spectrum": 1 - share}, factor, alone)
        method = f"{unseen['photo'].method}, which also set the mix"
        model.unseen = Unseen(rows, factor * mix, method, all(u.kept_out for u in unseen.values()))
        return model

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
    gains = np.bincount(
        np.unique_inverse(groups).inverse_indices, weights=losses[alone] - losses[best]
    )
    clearly = gains.mean() > gains.std() / np.sqrt(len(gains))
    return float(shares[best if clearly else alone])
