"""Pretreatments of a spectrum, each as numpy for training and as operators for the line."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto
from scipy.signal import savgol_coeffs

from sorter.sensing.arrays import Floats
from sorter_models.graphs import Graph

MOST_BINS = 256  # neighbouring bands beyond this are averaged, which bounds training time
# SNV must not blow a flat spectrum's rounding errors up into a signal.
_FLAT = 1e-16
_NEVER_ZERO = 1e-36  # onnxruntime skips adding what float32 would round to zero

Snv = Literal["before", "after"] | None


@dataclass(frozen=True, eq=False)
class Pretreatment:
    """Bins the bands, may take their logarithm, and filters them, with SNV on either side."""

    bands: int
    bin_bands: int
    window: int = 1  # of a Savitzky-Golay filter, in bins
    derivative: int = 0
    snv: Snv = None
    log_floor: float | None = None
    noise: Floats | None = field(default=None, repr=False)  # each bin's variance, which SNV heeds

    @classmethod
    def plain(cls, bands: int, most_bins: int = MOST_BINS) -> "Pretreatment":
        return cls(bands, -(-bands // most_bins))

    @property
    def bins(self) -> int:
        return self.bands // self.bin_bands

    @property
    def name(self) -> str:
        kind = f"derivative {self.derivative}" if self.derivative else "smoothed"
        steps = {
            "log": self.log_floor is not None,
            "SNV": self.snv == "before",
            f"{kind} over {self.window * self.bin_bands} bands": self.window > 1,
            "SNV ": self.snv == "after",
        }
        return ", ".join(step.strip() for step, taken in steps.items() if taken) or "plain"

    def window_of(self, share: float) -> int:
        """A window of about this share of the spectrum; 1 if that has too few bands for any."""
        window = max(5, int(share * self.bins) | 1)
        return window if share and 3 * window <= self.bins else 1

    def apply(self, spectra: Floats) -> Floats:
        whole = spectra[:, : self.bins * self.bin_bands]
        bins: Floats = whole.reshape(len(spectra), self.bins, -1).mean(axis=2, dtype=np.float64)
        if self.log_floor is not None:
            bins = np.log(np.maximum(bins, self.log_floor))
        floor = _FLAT * (bins**2).mean(axis=1, keepdims=True) + _NEVER_ZERO

        def standardised(rows: Floats) -> Floats:
            rows = rows - rows @ self._snv_weights
            return np.asarray(rows / np.sqrt(rows**2 @ self._snv_weights + floor))

        rows = standardised(bins) if self.snv == "before" else bins
        rows = sliding_window_view(rows, self.window, axis=1) @ self._taps
        return standardised(rows) if self.snv == "after" else rows

    def build(self, graph: Graph) -> str:
        """In doubles: a derivative is a small difference between large numbers."""
        spectrum = graph.input("spectrum", TensorProto.FLOAT, self.bands)
        whole = graph.add("Slice", spectrum, [0], [self.bins * self.bin_bands], [1])
        doubles = graph.add("Cast", whole, to=TensorProto.DOUBLE)
        grouped = graph.add("Reshape", doubles, [-1, self.bins, self.bin_bands])
        bins = graph.add("ReduceMean", grouped, [2], keepdims=0)
        if self.log_floor is not None:
            bins = graph.add("Log", graph.add("Max", bins, self.log_floor))

        def standardised(rows: str) -> str:
            power = graph.add("ReduceSumSquare", bins, [1])
            floor = graph.add("Add", graph.add("Mul", power, _FLAT / self.bins), _NEVER_ZERO)
            rows = graph.add("Sub", rows, graph.add("MatMul", rows, self._snv_weights))
            spread = graph.add("MatMul", graph.add("Mul", rows, rows), self._snv_weights)
            return graph.add("Div", rows, graph.add("Sqrt", graph.add("Add", spread, floor)))

        rows = standardised(bins) if self.snv == "before" else bins
        if self.window > 1:
            rows = graph.add("MatMul", rows, self._filter_matrix(graph))
        return standardised(rows) if self.snv == "after" else rows

    def rounding(self, spectra: Floats) -> float:
        """Differences in `apply`'s results that are smaller than this mean nothing."""
        relative = self.snv or self.log_floor is not None
        return 1e-6 if relative else 1e-10 * float(np.abs(spectra).max())

    def filtered_noise(self) -> Floats:
        noise = np.ones(self.bins) if self.noise is None else self.noise
        return np.asarray(sliding_window_view(noise, self.window) @ self._taps**2)

    @property
    def _taps(self) -> Floats:
        if self.window == 1:
            return np.ones(1)
        return np.asarray(savgol_coeffs(self.window, 2, self.derivative, use="dot"))

    @property
    def _snv_weights(self) -> Floats:
        own = np.ones(self.bins) if self.noise is None else self.noise
        weights = 1 / (own if self.snv == "before" else self.filtered_noise())
        return np.asarray(weights[:, None] / weights.sum())

    def _filter_matrix(self, graph: Graph) -> str:
        """onnxruntime has no Conv in doubles. It expands this on loading, so files stay small."""
        starts = np.arange(self.bins - self.window + 1, dtype=np.int32)
        places = graph.add("Sub", np.arange(self.bins, dtype=np.int32)[:, None], starts)
        padded = np.r_[self._taps, 0.0]  # every place outside the window reads the zero
        inside = graph.add("Clip", places, np.int32(-1), np.int32(self.window))
        return graph.add("Gather", padded, inside)
