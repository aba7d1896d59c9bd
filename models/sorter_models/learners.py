"""What every architecture takes and gives back, so that training treats them all alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.graphs import Graph
from sorter_models.progress import advance, quietly, say
from sorter_models.splits import FOLDS, Rows, folds
from sorter_models.targets import Target


@dataclass(frozen=True)
class Options:
    budget_ms: float = 2.0
    seed: int = 0
    weights: Path | None = None
    epochs: int | None = None  # of a network, in place of its own number
    full: bool = False  # a paper's whole training, where a shortened one is the default


class Built(NamedTuple):
    """Names of results in a graph."""

    raw: str
    strangeness: str | None = None


class Unseen(NamedTuple):
    """Raw outputs for some of the training data's rows, from before the model had seen them."""

    rows: Rows
    raw: Floats
    method: str
    kept_out: bool  # whether it never learnt from them


class Tried(NamedTuple):
    name: str
    error: float | None  # cross-validated: the share wrong, or the RMSE
    ms: float | None = None
    note: str = ""


class Fitted(ABC):
    photo_px: int | None = None
    either_sensor = False
    # With none, it is scored by repeating the whole training without each fold.
    unseen: Unseen | None = None
    tried: Sequence[Tried] = ()
    description: str

    @abstractmethod
    def raw(self, data: DataSet) -> Floats:
        """The training side's raw outputs (see `targets`), calibrated."""

    def strangeness(self, data: DataSet) -> Floats | None:
        """Rows x 1, above 1 for a row unlike the training data. A spectrum's is added later."""
        return None

    @abstractmethod
    def build(self, graph: Graph) -> Built:
        """Add the same arithmetic to a graph."""


Learner = Callable[[DataSet, Target], Fitted]


def out_of_fold(
    learn: Learner, data: DataSet, target: Target, seed: int, count: int = FOLDS
) -> Unseen:
    """Each row's raw output from a learner that made all its choices without that row's group."""
    raw = np.zeros((len(data), target.width))
    splits = folds(data, seed, count)
    for number, (train, test) in enumerate(splits, 1):
        say(f"cross-validating the {data.inputs[0]} model: fold {number} of {len(splits)}")
        advance("testing", number - 1, len(splits))
        with quietly():
            raw[test] = learn(data.subset(train), target).raw(data.subset(test))
    return Unseen(np.arange(len(data)), raw, "nested cross-validation", kept_out=False)
