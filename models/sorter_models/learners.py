"""What every architecture takes and gives back, so that training treats them all alike."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.graphs import Graph
from sorter_models.progress import say
from sorter_models.splits import FOLDS, folds
from sorter_models.targets import Target


@dataclass(frozen=True)
class Options:
    budget_ms: float = 2.0
    seed: int = 0
    weights: Path | None = None


class Fitted(Protocol):
    @property
    def photo_px(self) -> int | None: ...

    @property
    def description(self) -> str: ...

    def raw(self, data: DataSet) -> Floats:
        """The training side's raw outputs (see `targets`)."""

    def build(self, graph: Graph) -> str:
        """Add the same arithmetic to a graph, and name its result."""


Learner = Callable[[DataSet, Target], Fitted]


def out_of_fold(
    learn: Learner, data: DataSet, target: Target, seed: int, count: int = FOLDS
) -> Floats:
    """Each row's raw output from a learner that made all its choices without that row's group."""
    raw = np.zeros((len(data), target.width))
    splits = folds(data, seed, count)
    for number, (train, test) in enumerate(splits, 1):
        say(f"cross-validating the {data.inputs[0]} model: fold {number} of {len(splits)}")
        raw[test] = learn(data.subset(train), target).raw(data.subset(test))
    return raw
