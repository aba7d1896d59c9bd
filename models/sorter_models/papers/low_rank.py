"""Low-rank recovery of a table of spectra, by the inexact augmented Lagrange multiplier method."""

import numpy as np

from sorter.sensing.arrays import Floats

_SPARSITY = 0.8  # the paper's lambda: a direction that one row all but owns is that row's fault
_GROWTH = 1.2  # of the penalty, at each round
_MOST_ROUNDS = 80


def recovered(table: Floats) -> tuple[Floats, Floats]:
    """Of centred rows: the low-rank part's axes (axes x bands), and the sparse part.

    The least nuclear norm plus the sparse part's row lengths, leaving a rest as large as the noise.
    """
    largest = float(np.linalg.norm(table, 2))
    axes, sparse, multiplier = table[:0], np.zeros_like(table), np.zeros_like(table)
    if not largest:
        return axes, sparse
    # White noise's second differences have a median size of 0.6745 times root 6 of its spread.
    noise = np.median(np.abs(np.diff(table, 2))) / 1.652
    allowed, penalty = max(noise * np.sqrt(table.size), 1e-5 * largest), 1.25 / largest
    for _ in range(_MOST_ROUNDS):
        left, sizes, axes = np.linalg.svd(table - sparse + multiplier / penalty, False)
        kept = sizes > 1 / penalty
        low = (left[:, kept] * (sizes[kept] - 1 / penalty)) @ (axes := axes[kept])
        rest = table - low + multiplier / penalty
        lengths = np.linalg.norm(rest, axis=1, keepdims=True) + 1e-300
        sparse = rest * np.maximum(lengths - _SPARSITY / penalty, 0) / lengths
        if np.linalg.norm(gap := table - low - sparse) <= allowed:
            break
        multiplier, penalty = multiplier + penalty * gap, penalty * _GROWTH
    return axes, sparse
