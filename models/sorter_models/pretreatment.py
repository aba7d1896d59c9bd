"""Pretreatments of a spectrum, each as numpy for training and as operators for the line."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto
from scipy.signal import savgol_coeffs

from sorter.sensing.arrays import Floats
from sorter_models.graphs import Graph

_MOST_FEATURES = 256  # neighbouring bands beyond this are averaged, which bounds training time
_WINDOW_SHARES = (0.04, 0.1)
_NEVER_ZERO = 1e-30


@dataclass(frozen=True, eq=False)
class Pretreatment:
    name: str
    taps: Floats
    stride: int
    snv: bool

    def apply(self, spectra: Floats) -> Floats:
        windows = sliding_window_view(spectra.astype(np.float64), len(self.taps), axis=1)
        rows: Floats = np.einsum("rbt,t->rb", windows[:, :: self.stride], self.taps)
        if self.snv:
            rows = rows - rows.mean(axis=1, keepdims=True)
            rows = rows / np.sqrt((rows**2).mean(axis=1, keepdims=True) + _NEVER_ZERO)
        return rows

    def build(self, graph: Graph, bands: int) -> str:
        """In doubles: a derivative is a small difference between large numbers."""
        spectrum = graph.input("spectrum", TensorProto.FLOAT, bands)
        starts = np.arange(0, bands - len(self.taps) + 1, self.stride, dtype=np.int32)
        places = graph.add("Add", starts[:, None], np.arange(len(self.taps), dtype=np.int32))
        doubles = graph.add("Cast", spectrum, to=TensorProto.DOUBLE)
        rows = graph.add("MatMul", graph.add("Gather", doubles, places, axis=1), self.taps)
        if self.snv:
            rows = graph.add("Sub", rows, graph.add("ReduceMean", rows, [1]))
            power = graph.add("ReduceMean", graph.add("Mul", rows, rows), [1])
            rows = graph.add("Div", rows, graph.add("Sqrt", graph.add("Add", power, _NEVER_ZERO)))
        return rows


def pretreatments(bands: int) -> list[Pretreatment]:
    """Plain and Savitzky-Golay derivative spectra, with and without SNV after them."""
    stride = -(-bands // _MOST_FEATURES)
    filters = {"plain": np.full(stride, 1 / stride)}
    for window in sorted({max(5, int(share * bands) | 1) for share in _WINDOW_SHARES}):
        for order in (1, 2) if 3 * window <= bands else ():
            taps = savgol_coeffs(window, polyorder=2, deriv=order, use="dot")
            filters[f"derivative {order} over {window} bands"] = taps
    return [
        Pretreatment(name + " and SNV" * snv, taps, stride, snv)
        for name, taps in filters.items()
        for snv in (False, True)
    ]
