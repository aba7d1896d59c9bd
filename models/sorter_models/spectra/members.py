"""The single fits that a spectrum model blends. Classes are fitted one-hot."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from sorter.sensing.arrays import Floats
from sorter_models.graphs import Graph
from sorter_models.spectra.kernels import Matern, distances_within, matern, rounded
from sorter_models.spectra.relevance import LEAST_NOISE, Relevance, relevance_of
from sorter_models.spectra.trials import some_rows
from sorter_models.spectra.views import View

_PENALTIES = np.geomspace(1e-6, 1e3, 19)  # for features whose variances sum to about one
_NOISE_FACTORS = np.geomspace(1, 1e4, 9)
_INVERSE_LENGTH = 0.2
# A kernel compares an item with some of the training rows alone, which bounds time and size.
_LANDMARKS, _ROWS_A_LANDMARK = (480, 800), 12
_SHARE_FOR_RELEVANCE = 0.75  # of that many rows


@dataclass(frozen=True, eq=False)
class Member:
    """Linear in its view, or in a kernel on that. It has weights for each of several penalties."""

    view: View
    weights: Floats  # penalties x features x outputs
    offsets: Floats  # penalties x 1 x outputs
    kernel: Matern | None = None

    def outputs(self, rows: Floats) -> Floats:
        """Penalties x rows x outputs, from its view's rows."""
        return (self.kernel.apply(rows) if self.kernel else rows) @ self.weights + self.offsets

    def mixed(self, shares: Floats) -> "Member":
        """The sum of its fits, each by its share, as a member with just one."""
        weights, offsets = (np.tensordot([shares], a, 1) for a in (self.weights, self.offsets))
        return replace(self, weights=weights, offsets=offsets)

    def build(self, graph: Graph) -> str:
        rows = self.view.build(graph)
        features = self.kernel.build(graph, rows) if self.kernel else rows
        return graph.add("Add", graph.add("MatMul", features, self.weights[0]), self.offsets[0])


Method = Callable[[View, Floats, Floats, int], Member]  # of the view's rows, labels and a seed


def ridge(view: View, rows: Floats, encoded: Floats, seed: int) -> Member:
    return Member(view, *_ridge_path(rows, encoded, _PENALTIES))


def kernel_ridge(view: View, rows: Floats, encoded: Floats, seed: int) -> Member:
    even = Relevance(np.full(rows.shape[1], _INVERSE_LENGTH), _INVERSE_LENGTH**2)
    return _through_kernel(view, rows, encoded, seed, even, _PENALTIES)


def gaussian_process(view: View, rows: Floats, encoded: Floats, seed: int) -> Member:
    """The likelihood takes a specimen's scans for separate evidence, so more noise is tried too."""
    some = some_rows(encoded, int(_SHARE_FOR_RELEVANCE * _landmarks(rows)), seed)
    relevance = relevance_of(rows[some], encoded[some])
    return _through_kernel(view, rows, encoded, seed, relevance, _NOISE_FACTORS)


def _landmarks(rows: Floats) -> int:
    return int(np.clip(len(rows) // _ROWS_A_LANDMARK, *_LANDMARKS))


def _through_kernel(
    view: View, rows: Floats, encoded: Floats, seed: int, relevance: Relevance, factors: Floats
) -> Member:
    landmarks = rounded(rows[some_rows(encoded, _landmarks(rows), seed)] * relevance.scale)
    kernel = Matern(relevance.scale, landmarks)
    # Nystrom's basis, in which a plain penalty is the kernel's own.
    own = matern(distances_within(landmarks)) + LEAST_NOISE / 10 * np.eye(len(landmarks))
    basis = lapack.dtrtri(np.linalg.cholesky(own), lower=True)[0].T
    weights, offsets = _ridge_path(kernel.apply(rows) @ basis, encoded, relevance.noise * factors)
    return Member(view, basis @ weights, offsets, kernel)


def _ridge_path(rows: Floats, encoded: Floats, penalties: Floats) -> tuple[Floats, Floats]:
    """Weights and offsets for every penalty, from one decomposition."""
    centre, level = rows.mean(axis=0), encoded.mean(axis=0)
    x, y = rows - centre, encoded - level
    wide = len(x) < x.shape[1]
    sizes, axes = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    shrunk = axes.T @ (y if wide else x.T @ y) / (np.abs(sizes) + penalties[:, None])[..., None]
    weights = (x.T @ axes if wide else axes) @ shrunk
    return weights, level - centre[None] @ weights
