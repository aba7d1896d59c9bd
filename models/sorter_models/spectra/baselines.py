"""The usual baselines: PLS (PLS-DA for classes) and a support vector machine.

Pretreatment, scaling and the method's own settings are all chosen by grouped cross-validation.
"""

import warnings

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from threadpoolctl import threadpool_limits

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.learners import Fitted, Learner, Options
from sorter_models.spectra.blend import Blend
from sorter_models.spectra.members import Member
from sorter_models.spectra.svm import tuned_svm
from sorter_models.spectra.trials import Trial
from sorter_models.spectra.views import View, usual_views
from sorter_models.targets import Target

_MOST_COMPONENTS = 30


def learner(arch: str, options: Options) -> Learner:
    def learn(data: DataSet, target: Target) -> Fitted:
        assert data.spectra is not None
        views = usual_views(data.spectra)
        tune = tuned_svm if arch == "svm" else _tuned_pls
        # The matrices are too small to gain from threads. A setting that fails to converge loses.
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            return tune(views, data, Trial.of(data, target, options.seed))

    return learn


def _tuned_pls(views: list[View], data: DataSet, trial: Trial) -> Blend:
    assert data.spectra is not None
    tried = []
    for view in views:
        rows = view.apply(trial.spectra)
        unseen = np.zeros((_MOST_COMPONENTS, *trial.encoded.shape))
        for train, test in trial.splits:
            weights, offsets = _path(rows[train], trial.encoded[train])
            unseen[:, test] = rows[test] @ weights + offsets
        losses = trial.losses(unseen)
        best = int(losses.argmin())
        tried.append((losses[best], view, best, unseen[best].copy()))
    _, view, best, unseen = min(tried, key=lambda each: each[0])
    weights, offsets = _path(view.apply(data.spectra), trial.target.encode(data))
    factor = trial.sharpness(unseen)
    told = f"PLS{'-DA' * bool(data.classes)} with {best + 1} components on: {view.name}"
    return Blend([Member(view, factor * weights[[best]], factor * offsets[[best]])], told)


def _path(rows: Floats, encoded: Floats) -> tuple[Floats, Floats]:
    """Weights and offsets for each number of components, from one fit."""
    centre, level = rows.mean(axis=0), encoded.mean(axis=0)
    steps = np.zeros((_MOST_COMPONENTS, rows.shape[1], encoded.shape[1]))
    count = min(_MOST_COMPONENTS, int(np.linalg.matrix_rank(rows - centre, tol=1e-7)))
    if count and np.ptp(encoded, axis=0).any():
        pls = PLSRegression(count, scale=False).fit(rows, encoded)
        steps[:count] = np.einsum("bc,tc->cbt", pls.x_rotations_, pls.y_loadings_)
    weights = steps.cumsum(axis=0)
    return weights, level - centre[None] @ weights
