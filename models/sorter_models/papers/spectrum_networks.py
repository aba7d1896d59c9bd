"""Trains a paper's network that reads a spectrum alone."""

from torch import nn

from sorter.sensing.datasets import DataSet
from sorter_models.learners import Fitted, Unseen
from sorter_models.network_model import NetworkModel
from sorter_models.papers.loop import Schedule, fit, judged, rows_of
from sorter_models.splits import Rows
from sorter_models.targets import Target


def trained_on_spectra(
    module: nn.Module,
    description: str,
    schedule: Schedule,
    data: DataSet,
    target: Target,
    split: tuple[Rows, Rows],
) -> Fitted:
    assert data.spectra is not None
    (train, held), inputs, wanted = split, rows_of(data.spectra), target.encode(data)
    fit(module, inputs, wanted, train, schedule, classes=bool(target.classes))
    unseen = Unseen(held, judged(module, inputs, held, target.width), "held out", kept_out=True)
    return NetworkModel(module, description, data.subset([0, 1])).calibrated(unseen, wanted, target)
