"""A trained photo network with its calibration and its flag for the unfamiliar."""

from dataclasses import dataclass, field

import numpy as np
import onnx
import torch
from torch import nn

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
class PhotoModel(Fitted):
    # From uint8 [N, px, px, RGB] and any process inputs, to raw outputs, the guard's features,
    # and perhaps strangenesses of its own.
    module: nn.Module
    photo_px: int = field()
    description: str = field()
    guard: Guard = field()
    factor: float = field()
    process: int = 0  # how many it takes

    def raw(self, data: DataSet) -> Floats:
        return self.factor * self._outputs(data)[0]

    def strangeness(self, data: DataSet) -> Floats:
        _, features, *own = self._outputs(data)
        return np.asarray(np.max([self.guard.strangeness(features), *own], axis=0))

    def build(self, graph: Graph) -> Built:
        side = self.photo_px
        examples = [torch.zeros(2, side, side, 3, dtype=torch.uint8)]
        inputs = [graph.input("photo", onnx.TensorProto.UINT8, side, side, 3)]
        if self.process:
            examples.append(torch.zeros(2, self.process))
            inputs.append(graph.input("process", onnx.TensorProto.FLOAT, self.process))
        raw, features, *own = graph.embed(exported(self.module.cpu(), *examples), *inputs)
        calibrated = graph.add("Mul", raw, np.float32(self.factor))
        return Built(calibrated, graph.add("Max", self.guard.build(graph, features), *own))

    def _outputs(self, data: DataSet) -> list[Floats]:
        return outputs_of(self.module, self.photo_px, data, bool(self.process))


def finished(
    module: nn.Module,
    photo_px: int,
    description: str,
    data: DataSet,
    target: Target,
    unseen: Unseen,
    features: Floats,
    seed: int,
) -> PhotoModel:
    """`features` are of every row, once or more, from layers that training changed little."""
    factor = target.sharpness(unseen.raw, target.encode(data)[unseen.rows], most=4)
    guard = guard_of(features, np.resize(linked_groups(data), len(features)), seed, data.labels)
    model = PhotoModel(module.eval(), photo_px, description, guard, factor)
    model.unseen = unseen._replace(raw=factor * unseen.raw)
    return model


def outputs_of(
    module: nn.Module, photo_px: int, data: DataSet, process: bool = False
) -> list[Floats]:
    """Each of the module's outputs, for all rows."""
    module.eval().to(DEVICE)
    batches = []
    for start in range(0, len(data), _BATCH):
        own = data.subset(range(start, min(start + _BATCH, len(data))))
        given = [np.stack([fit_photo(own.photo(row), photo_px) for row in range(len(own))])]
        given += [np.stack(list(own.process.values()), axis=1, dtype=np.float32)] if process else []
        # TF32 would leave the file's arithmetic measurably apart from this.
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            outputs = module(*(torch.tensor(each, device=DEVICE) for each in given))
        batches.append([each.cpu().numpy() for each in outputs])
    return [np.concatenate(parts, dtype=np.float64) for parts in zip(*batches, strict=True)]
