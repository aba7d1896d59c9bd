"""A trained network that reads more than a photo: a spectrum, a pair, or process inputs too."""

from dataclasses import dataclass, field

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor, nn

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter.sensing.scaling import fit_photo
from sorter_models.graphs import Graph
from sorter_models.learners import Built, Fitted, Unseen
from sorter_models.novelty import Guard
from sorter_models.papers.loop import Schedule, fit, judged, rows_of
from sorter_models.splits import Rows
from sorter_models.targets import Target
from sorter_models.torch_parts import exported

_BATCH = 16


@dataclass
class NetworkModel(Fitted):
    """The module takes those of photo, spectrum and process that the data has, in that order.

    It gives raw outputs and, if there is a guard, the guard's features beside them.
    """

    module: nn.Module
    description: str = field()
    example: DataSet  # two rows, for the shapes of the inputs
    photo_px: int | None = None
    guard: Guard | None = None
    factor: float = 1.0

    def calibrated(self, unseen: Unseen, wanted: Floats, target: Target, most: float = 4) -> Fitted:
        self.factor = target.sharpness(unseen.raw, wanted[unseen.rows], most)
        self.unseen = unseen._replace(raw=self.factor * unseen.raw)
        return self

    def raw(self, data: DataSet) -> Floats:
        return self.factor * self._outputs(data)[0]

    def strangeness(self, data: DataSet) -> Floats | None:
        return self.guard.strangeness(self._outputs(data)[1]) if self.guard else None

    def build(self, graph: Graph) -> Built:
        examples = self._inputs(self.example)
        names = [
            graph.input(
                name, TensorProto.UINT8 if name == "photo" else TensorProto.FLOAT, *rows.shape[1:]
            )
            for name, rows in examples.items()
        ]
        raw, *features = graph.embed(exported(self.module.cpu().eval(), *examples.values()), *names)
        calibrated = graph.add("Mul", raw, np.float32(self.factor))
        return Built(calibrated, self.guard.build(graph, features[0]) if self.guard else None)

    def _inputs(self, data: DataSet) -> dict[str, Tensor]:
        given = {}
        if side := self.photo_px:
            given["photo"] = np.stack([fit_photo(data.photo(r), side) for r in range(len(data))])
        if data.spectra is not None:
            given["spectrum"] = data.spectra.astype(np.float32)
        if data.process:
            given["process"] = np.column_stack(list(data.process.values())).astype(np.float32)
        return {name: torch.from_numpy(rows) for name, rows in given.items()}

    @torch.no_grad()
    def _outputs(self, data: DataSet) -> list[Floats]:
        module, batches = self.module.cpu().eval(), []
        for start in range(0, len(data), _BATCH):
            some = data.subset(range(start, min(start + _BATCH, len(data))))
            given = module(*self._inputs(some).values())
            batches.append(given if isinstance(given, tuple) else (given,))
        return [torch.cat(parts).double().numpy() for parts in zip(*batches, strict=True)]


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
