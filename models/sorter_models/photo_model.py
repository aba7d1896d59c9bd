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
    module: nn.Module  # from uint8 [N, px, px, RGB] to raw outputs and the guard's features
    photo_px: int = field()
    description: str = field()
    guard: Guard = field()
    factor: float = field()

    def raw(self, data: DataSet) -> Floats:
        return self.factor * outputs_of(self.module, self.photo_px, data)[0]

    def strangeness(self, data: DataSet) -> Floats:
        return self.guard.strangeness(outputs_of(self.module, self.photo_px, data)[1])

    def build(self, graph: Graph) -> Built:
        side = self.photo_px
        network = exported(self.module.cpu(), torch.zeros(2, side, side, 3, dtype=torch.uint8))
        photo = graph.input("photo", onnx.TensorProto.UINT8, side, side, 3)
        raw, features = graph.embed(network, photo)
        calibrated = graph.add("Mul", raw, np.float32(self.factor))
        return Built(calibrated, self.guard.build(graph, features))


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
    """`features` are of every row, from layers that training changed little or not at all."""
    factor = target.sharpness(unseen.raw, target.encode(data)[unseen.rows], most=4)
    guard = guard_of(features, linked_groups(data), seed)
    model = PhotoModel(module.eval(), photo_px, description, guard, factor)
    model.unseen = unseen._replace(raw=factor * unseen.raw)
    return model


def outputs_of(module: nn.Module, photo_px: int, data: DataSet) -> list[Floats]:
    """Each of the module's outputs, for all rows."""
    module.eval().to(DEVICE)
    batches = []
    for start in range(0, len(data), _BATCH):
        rows = range(start, min(start + _BATCH, len(data)))
        photos = np.stack([fit_photo(data.photo(row), photo_px) for row in rows])
        # TF32 would leave the file's arithmetic measurably apart from this.
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            batches.append(
                [out.cpu().numpy() for out in module(torch.tensor(photos, device=DEVICE))]
            )
    return [np.concatenate(parts, dtype=np.float64) for parts in zip(*batches, strict=True)]
