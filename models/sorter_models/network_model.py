"""A trained torch network with its calibration and its flag for the unfamiliar."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor, nn

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter.sensing.scaling import fit_photo
from sorter_models.graphs import Graph
from sorter_models.learners import Built, Fitted, Unseen
from sorter_models.novelty import Guard, guard_of
from sorter_models.splits import linked_groups
from sorter_models.targets import Target
from sorter_models.torch_parts import DEVICE, exported

_BATCH = 16


@dataclass
class NetworkModel(Fitted):
    """The module takes those of photo, spectrum and process that `example` has, in that order.

    It gives raw outputs and, if there is a guard, the guard's features and perhaps strangenesses
    of its own. A photo is uint8 [N, px, px, RGB].
    """

    module: nn.Module
    description: str = field()
    example: DataSet  # two rows of the training data
    photo_px: int | None = None
    guard: Guard | None = None
    factor: float = 1.0

    def calibrated(self, unseen: Unseen, wanted: Floats, target: Target, most: float = 4) -> Self:
        self.factor = target.sharpness(unseen.raw, wanted[unseen.rows], most)
        self.unseen = unseen._replace(raw=self.factor * unseen.raw)
        return self

    def raw(self, data: DataSet) -> Floats:
        return self.factor * self._outputs(data)[0]

    def strangeness(self, data: DataSet) -> Floats | None:
        if not self.guard:
            return None
        _, features, *own = self._outputs(data)
        return np.asarray(np.max([self.guard.strangeness(features), *own], axis=0))

    def build(self, graph: Graph) -> Built:
        examples = _inputs(self.example, self.photo_px)
        names = [
            graph.input(
                name, TensorProto.UINT8 if name == "photo" else TensorProto.FLOAT, *rows.shape[1:]
            )
            for name, rows in examples.items()
        ]
        raw, *rest = graph.embed(exported(self.module.cpu().eval(), *examples.values()), *names)
        calibrated = graph.add("Mul", raw, np.float32(self.factor))
        if not self.guard:
            return Built(calibrated)
        features, *own = rest
        return Built(calibrated, graph.add("Max", self.guard.build(graph, features), *own))

    def _outputs(self, data: DataSet) -> list[Floats]:
        """As half of a fused model, it is also handed the other sensor's readings."""
        process = {name: data.process[name] for name in self.example.process}
        own = replace(data.only(*self.example.inputs), process=process)
        return outputs_of(self.module, self.photo_px, own)


def finished(
    module: nn.Module,
    photo_px: int,
    description: str,
    data: DataSet,
    target: Target,
    unseen: Unseen,
    features: Floats,
    seed: int,
) -> NetworkModel:
    """`features` are of every row, once or more, from layers that training changed little."""
    guard = guard_of(features, np.resize(linked_groups(data), len(features)), seed, data.labels)
    model = NetworkModel(module.eval(), description, data.subset([0, 1]), photo_px, guard)
    return model.calibrated(unseen, target.encode(data), target)


def outputs_of(module: nn.Module, photo_px: int | None, data: DataSet) -> list[Floats]:
    """Each of the module's outputs, for all rows. It is given every input that the data has."""
    module.eval().to(DEVICE)
    batches = []
    for start in range(0, len(data), _BATCH):
        given = _inputs(data.subset(range(start, min(start + _BATCH, len(data)))), photo_px)
        # TF32 would leave the file's arithmetic measurably apart from this.
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            outputs = module(*(each.to(DEVICE) for each in given.values()))
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        batches.append([each.cpu().numpy() for each in outputs])
    return [np.concatenate(parts, dtype=np.float64) for parts in zip(*batches, strict=True)]


def _inputs(data: DataSet, photo_px: int | None) -> dict[str, Tensor]:
    given = {}
    if photo_px:
        given["photo"] = np.stack([fit_photo(data.photo(r), photo_px) for r in range(len(data))])
    if data.spectra is not None:
        given["spectrum"] = data.spectra.astype(np.float32)
    if data.process:
        given["process"] = np.column_stack(list(data.process.values())).astype(np.float32)
    return {name: torch.from_numpy(rows) for name, rows in given.items()}
