"""What the guard looks at in a spectrum, as numpy for training and as operators for the line."""

from dataclasses import dataclass, replace

import numpy as np
from onnx import TensorProto
from scipy.ndimage import uniform_filter1d

from sorter.sensing.arrays import Floats
from sorter_models.graphs import Graph
from sorter_models.spectra.kernels import rounded, stored
from sorter_models.spectra.pretreatment import MOST_BINS, Pretreatment

_COARSE_BINS = 32
_NEVER_ZERO = 1e-12


@dataclass(frozen=True, eq=False)
class Traits:
    """A spectrum's outline and shape in coarse bins, and the logarithms of its sizes.

    The sizes are its level, its contrast, and its roughness against what is usual for each band.
    """

    fine: Pretreatment
    outline: Pretreatment
    shape: Pretreatment
    unit: float  # brings an outline near 1, so that float32 can square it
    per_bend: Floats

    @classmethod
    def of(cls, spectra: Floats) -> "Traits":
        fine, outline = (Pretreatment.plain(spectra.shape[1], n) for n in (MOST_BINS, _COARSE_BINS))
        usual = uniform_filter1d(np.median(np.abs(_bends(fine.apply(spectra))), axis=0), 5)
        unit = float(np.median(np.abs(spectra).max(axis=1))) or 1.0
        per_bend = rounded(1 / (usual + 0.2 * usual.mean() + 1e-6 * unit))
        return cls(fine, outline, replace(outline, snv="after"), unit, per_bend)

    def apply(self, spectra: Floats) -> tuple[Floats, Floats, Floats]:
        outline = self.outline.apply(spectra) / self.unit
        bends = _bends(self.fine.apply(spectra)) * self.per_bend
        sizes = [np.mean(outline**2, axis=1), outline.var(axis=1), np.abs(bends).mean(axis=1) ** 2]
        return outline, self.shape.apply(spectra), np.log(np.stack(sizes, 1) + _NEVER_ZERO) / 2

    def build(self, graph: Graph) -> tuple[str, str, str]:
        """In float32."""

        def power(rows: str) -> str:
            return graph.add("ReduceMean", graph.add("Mul", rows, rows), [1])

        outline = graph.add("Div", self.outline.build(graph), self.unit)
        contrast = power(graph.add("Sub", outline, graph.add("ReduceMean", outline, [1])))
        bends = self.fine.build(graph)
        for _ in range(_order(self.fine.bins)):
            later = graph.add("Slice", bends, [1], [self.fine.bins], [1])
            bends = graph.add("Sub", later, graph.add("Slice", bends, [0], [-1], [1]))
        bends = graph.add("Abs", graph.add("Mul", bends, stored(graph, self.per_bend)))
        roughness = power(graph.add("ReduceMean", bends, [1]))
        sizes = graph.add("Concat", power(outline), contrast, roughness, axis=1)
        logs = graph.add("Div", graph.add("Log", graph.add("Add", sizes, _NEVER_ZERO)), 2.0)
        each = (outline, self.shape.build(graph), logs)
        outline, shape, logs = (graph.add("Cast", rows, to=TensorProto.FLOAT) for rows in each)
        return outline, shape, logs


def _bends(bins: Floats) -> Floats:
    return np.diff(bins, _order(bins.shape[1]))


def _order(bins: int) -> int:
    return min(2, bins - 1)
