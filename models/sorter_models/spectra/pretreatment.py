"""Pretreatments of a spectrum, each as numpy for training and as operators for the line."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto
from scipy.signal import savgol_coeffs

from sorter.sensing.arrays import Floats
from sorter_models.graphs import Graph

_MOST_BINS = 256  # neighbouring bands beyond this are averaged, which bounds training time
_WINDOW_SHARES = (0.04, 0.1)
# SNV must not blow a flat spectrum's rounding errors up into a signal.
_FLAT, _NEVER_ZERO = 1e-16, 1e-60


@dataclass(frozen=True, eq=False)
class Pretreatment:
    """Bins the bands, filters the bins, and then may standardise the result (SNV)."""

    name: str
    bands: int
    bin_bands: int
    taps: Floats
    snv: bool

    def apply(self, spectra: Floats) -> Floats:
        whole = spectra[:, : self._bins * self.bin_bands]
        bins = whole.reshape(len(spectra), -1, self.bin_bands).mean(axis=2, dtype=np.float64)
        rows: Floats = sliding_window_view(bins, len(self.taps), axis=1) @ self.taps
        if self.snv:
            rows = rows - rows.mean(axis=1, keepdims=True)
            floor = _FLAT * (bins**2).mean(axis=1, keepdims=True) + _NEVER_ZERO
            rows = rows / np.sqrt((rows**2).mean(axis=1, keepdims=True) + floor)
        return rows

    def rounding(self, spectra: Floats) -> float:
        """Differences in `apply`'s results that are smaller than this mean nothing."""
        return 1e-6 if self.snv else 1e-10 * float(np.abs(spectra).max())

    def build(self, graph: Graph) -> str:
        """In doubles: a derivative is a small difference between large numbers."""

        def power(rows: str) -> str:
            return graph.add("ReduceMean", graph.add("Mul", rows, rows), [1])

        spectrum = graph.input("spectrum", TensorProto.FLOAT, self.bands)
        whole = graph.add("Slice", spectrum, [0], [self._bins * self.bin_bands], [1])
        doubles = graph.add("Cast", whole, to=TensorProto.DOUBLE)
        grouped = graph.add("Reshape", doubles, [-1, self._bins, self.bin_bands])
        bins = graph.add("ReduceMean", grouped, [2], keepdims=0)
        rows = graph.add("MatMul", bins, self._filter_matrix(graph))
        if self.snv:
            rows = graph.add("Sub", rows, graph.add("ReduceMean", rows, [1]))
            floor = graph.add("Add", graph.add("Mul", power(bins), _FLAT), _NEVER_ZERO)
            rows = graph.add("Div", rows, graph.add("Sqrt", graph.add("Add", power(rows), floor)))
        return rows

    @property
    def _bins(self) -> int:
        return self.bands // self.bin_bands

    def _filter_matrix(self, graph: Graph) -> str:
        """onnxruntime has no Conv in doubles. It expands this on loading, so files stay small."""
        starts = np.arange(self._bins - len(self.taps) + 1)
        places = graph.add("Sub", np.arange(self._bins)[:, None], starts)
        padded = np.r_[self.taps, 0.0]  # every place outside the window reads the zero
        return graph.add("Gather", padded, graph.add("Clip", places, -1, len(self.taps)))


def pretreatments(bands: int) -> list[Pretreatment]:
    """Plain and Savitzky-Golay derivative spectra, with and without SNV after them."""
    bin_bands = -(-bands // _MOST_BINS)
    bins = bands // bin_bands
    filters = {"plain": np.ones(1)}
    for window in sorted({max(5, int(share * bins) | 1) for share in _WINDOW_SHARES}):
        for order in (1, 2) if 3 * window <= bins else ():
            taps = savgol_coeffs(window, polyorder=2, deriv=order, use="dot")
            filters[f"derivative {order} over {window * bin_bands} bands"] = taps
    return [
        Pretreatment(name + " and SNV" * snv, bands, bin_bands, taps, snv)
        for name, taps in filters.items()
        for snv in (False, True)
    ]
