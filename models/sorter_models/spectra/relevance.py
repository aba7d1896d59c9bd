"""A Gaussian process's settings by marginal likelihood: how much each stretch of bands matters.

The weights vary smoothly along the spectrum, and a prior holds them near each other, so that a few
dozen rows can tell them.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from sorter.sensing.arrays import Floats
from sorter_models.spectra.kernels import distances_within
from sorter_models.spectra.views import tamed

_KNOTS = 12
_STEPS = 15
# Normal priors on logarithms: of the inverse length, of the noise, and of a knot's weight.
_MEANS, _SPREADS = np.array([-1.5, -4.0, 0.0]), np.array([1.5, 4.0, 1.5])
_MOST_SPREADS = 3.0
LEAST_NOISE = 1e-9  # keeps the kernel's matrix invertible


class Relevance(NamedTuple):
    scale: Floats  # for each band, so that the kernel's length is 1
    noise: float  # as a share of the kernel's variance


def relevance_of(rows: Floats, encoded: Floats) -> Relevance:
    """`rows` are centred, with variances that sum to about one."""
    count, bands = rows.shape
    knots = min(_KNOTS, bands)
    hats = np.maximum(1 - np.abs(np.linspace(0, knots - 1, bands)[:, None] - np.arange(knots)), 0)
    means, spreads = (np.repeat(each, [1, 1, knots]) for each in (_MEANS, _SPREADS))
    wanted, squares = encoded - encoded.mean(axis=0), rows**2
    outputs = max(int(wanted.any(axis=0).sum()) - 1, 1)  # one-hot columns sum to one
    variances = np.mean(tamed(rows) ** 2, axis=0) + 1e-12
    variances /= variances.sum()

    def settings(place: Floats) -> tuple[Floats, float, float]:
        logs = means + spreads * place
        weights, sharp = np.exp(hats @ logs[2:]), float(np.exp(2 * logs[0]))
        return weights / (weights @ variances), sharp, sharp * float(np.exp(logs[1]))

    def cost(place: Floats) -> tuple[float, Floats]:
        """The negative log posterior and its gradient. Each `by_` is a derivative by that."""
        weights, sharp, noise = settings(place)
        distances = distances_within(rows * np.sqrt(sharp * weights))
        decay = np.exp(-distances)
        kernel = (1 + distances) * decay + 10 * sharp  # the constant stands for an offset
        kernel.flat[:: count + 1] = 1 + 10 * sharp + noise + LEAST_NOISE
        root = lapack.dpotrf(kernel, lower=True)[0]
        half = lapack.dpotri(root, lower=True)[0]
        inverse = half + np.tril(half, -1).T
        duals = inverse @ wanted
        misfit = float((duals * wanted).sum())  # the kernel's own variance is solved for
        value = outputs * (count / 2 * np.log(misfit) + np.log(root.diagonal()).sum())
        by_kernel = outputs / 2 * (inverse - count / misfit * duals @ duals.T)
        by_square = by_kernel * decay
        by_weight = (rows * (by_square @ rows)).sum(axis=0) - by_square.sum(axis=1) @ squares
        by_band = by_weight * sharp * weights
        by_noise = noise * np.trace(by_kernel)
        by_length = 2 * (by_band.sum() + by_noise + 10 * sharp * by_kernel.sum())
        by_knot = (by_band - by_band.sum() * weights * variances) @ hats
        return value + place @ place / 2, np.r_[by_length, by_noise, by_knot] * spreads + place

    place = np.zeros(2 + knots)
    if wanted.any():
        limits = [(-_MOST_SPREADS, _MOST_SPREADS)] * len(place)
        options = {"maxiter": _STEPS, "maxfun": _STEPS, "ftol": 1e-5}
        place = minimize(cost, place, jac=True, bounds=limits, options=options).x
    weights, sharp, noise = settings(place)
    return Relevance(np.sqrt(sharp * weights), noise + LEAST_NOISE)
