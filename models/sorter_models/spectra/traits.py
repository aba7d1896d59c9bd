"""What the guard looks at in a spectrum, as numpy for training and as operators for the line."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto
from scipy.ndimage import uniform_filter1d

from sorter.sensing.arrays import Floats
from sorter_models.graphs import Graph
from sorter_models.spectra.kernels import rounded, stored
from sorter_models.spectra.pretreatment import MOST_BINS, Pretreatment

_COARSE_BINS = 32
_LEVEL_WEIGHT = 0.1
_NEVER_ZERO = 1e-12


@dataclass(frozen=True, eq=False)
class Traits:
    """A spectrum's outline, its shape, and the logarithms of its sizes.

    The outline has the mean set apart, since that can vary enough to hide the rest. The shape is
    the slopes, scaled to one. The sizes are level, contrast, and roughness against each band's own.
    """

    fine: Pretreatment
    coarse: Pretreatment
    unit: float  # brings an outline near 1, so that float32 can square it
    per_bend: Floats

    @classmethod
    def of(cls, spectra: Floats) -> "Traits":
        fine, coarse = (Pretreatment.plain(spectra.shape[1], n) for n in (MOST_BINS, _COARSE_BINS))
        bends = np.diff(fine.apply(spectra), _order(fine))
        usual = uniform_filter1d(np.median(np.abs(bends), axis=0), 5)
        unit = float(np.median(np.abs(spectra).max(axis=1))) or 1.0
        return cls(fine, coarse, unit, rounded(1 / (usual + 0.2 * usual.mean() + 1e-6 * unit)))

    def apply(self, spectra: Floats) -> tuple[Floats, Floats, Floats]:
        def power(rows: Floats) -> Floats:
            return np.asarray(np.mean(rows**2, axis=1, keepdims=True) + _NEVER_ZERO)

        bins = self.coarse.apply(spectra) / self.unit
        mean, slopes = bins.mean(axis=1, keepdims=True), np.diff(bins)
        bends = np.diff(self.fine.apply(spectra), _order(self.fine)) * self.per_bend
        sizes = (bins, bins - mean, np.abs(bends).mean(axis=1, keepdims=True))
        return (
            np.hstack([bins - mean, _LEVEL_WEIGHT * mean]),
            slopes / np.sqrt(power(slopes)),
            np.log(np.hstack([power(each) for each in sizes])) / 2,
        )

    def build(self, graph: Graph) -> list[str]:
        """In float32."""

        def mean_of(rows: str) -> str:
            return graph.add("ReduceMean", rows, [1])

        def power(rows: str) -> str:
            return graph.add("Add", mean_of(graph.add("Mul", rows, rows)), _NEVER_ZERO)

        def steps(rows: str) -> str:
            later = graph.add("Slice", rows, [1], [self.fine.bins], [1])
            return graph.add("Sub", later, graph.add("Slice", rows, [0], [-1], [1]))

        bins, bends = graph.add("Div", self.coarse.build(graph), self.unit), self.fine.build(graph)
        mean, slopes = mean_of(bins), steps(bins)
        centred = graph.add("Sub", bins, mean)
        for _ in range(_order(self.fine)):
            bends = steps(bends)
        roughness = mean_of(graph.add("Abs", graph.add("Mul", bends, stored(graph, self.per_bend))))
        sizes = graph.add("Concat", power(bins), power(centred), power(roughness), axis=1)
        traits = (
            graph.add("Concat", centred, graph.add("Mul", mean, _LEVEL_WEIGHT), axis=1),
            graph.add("Div", slopes, graph.add("Sqrt", power(slopes))),
            graph.add("Div", graph.add("Log", sizes), 2.0),
        )
        return [graph.add("Cast", each, to=TensorProto.FLOAT) for each in traits]


def _order(fine: Pretreatment) -> int:
    return min(2, fine.bins - 1)
