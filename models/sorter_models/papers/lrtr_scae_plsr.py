"""The plum paper's sugar model: low-rank recovery, stacked convolutional autoencoders, PLSR."""

import itertools
import warnings

import numpy as np
import torch
from sklearn.cross_decomposition import PLSRegression
from torch import Tensor, nn

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.learners import Fitted, Learner, Options, Unseen
from sorter_models.network_model import NetworkModel
from sorter_models.papers.bands import Standardised
from sorter_models.papers.loop import Schedule, fit, judged, rows_of, told
from sorter_models.papers.low_rank import recovered
from sorter_models.progress import quietly, say
from sorter_models.splits import folds, hold_out
from sorter_models.targets import Target

SIZES = (119, 90, 55, 36)
_CHANNELS = 4
_WIDENING = 10
_MOST_COMPONENTS = 20
_FAINTEST = 1e-3  # spread of a direction among the codes that float32 can still carry
_STACKING = {
    True: Schedule(200, 16, 0.2, least_steps=3000, optimiser=torch.optim.SGD),
    False: Schedule(15, 16, 0.2, least_steps=300, optimiser=torch.optim.SGD),
}
_TUNING = Schedule(5, 32, 1e-5, least_steps=50, anneal=True)


class _Affine(nn.Module):
    """Fixed, and centred first, so that float32 keeps small differences."""

    def __init__(self, centre: Floats, weights: Floats, level: Floats | float = 0.0) -> None:
        super().__init__()
        self.centre, self.weights, self.level = (
            nn.Buffer(torch.tensor(each, dtype=torch.float32)) for each in (centre, weights, level)
        )

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.centre) @ self.weights + self.level


class _WideSigmoid(nn.Module):
    """Standardised rows swing further than reflectance does. In a plain sigmoid the bending of
    their largest variation would bury the faint ones, which tell of the sugar."""

    def forward(self, rows: Tensor) -> Tensor:
        return _WIDENING * (torch.sigmoid(rows / _WIDENING) - 0.5)


def _denoiser(spectra: Floats) -> tuple[_Affine, int]:
    """Averages onto the paper's 119 bands, and projects onto the axes that were recovered."""
    bands, centre = spectra.shape[1], spectra.mean(axis=0, dtype=np.float64)
    edges = np.linspace(0, bands, SIZES[0] + 1) - np.arange(bands)[:, None]
    averaging = np.diff(edges.clip(0, 1)) * SIZES[0] / bands
    table = (spectra - centre) @ averaging
    spread = table.std(axis=0)
    averaging /= np.maximum(spread, 0.01 * spread.mean()) if spread.any() else 1
    axes, _ = recovered(table := (spectra - centre) @ averaging)
    # Each axis's spread becomes its root, or the autoencoders would learn the largest few alone.
    sizes = (table @ axes.T).std(axis=0)
    gains = np.sqrt(SIZES[0] / (sizes * sizes.sum()))
    return _Affine(centre, averaging @ (axes.T * gains) @ axes), len(axes)


def _autoencoder(before: int, after: int) -> tuple[nn.Sequential, nn.Sequential]:
    pooled = -(-before // 2)
    encoder = nn.Sequential(
        nn.Unflatten(1, (1, before)),
        nn.Conv1d(1, _CHANNELS, 5, padding=2),
        nn.AvgPool1d(2, padding=before % 2),
        nn.Flatten(),
        nn.Linear(_CHANNELS * pooled, after),
        _WideSigmoid(),
    )
    decoder = nn.Sequential(
        nn.Linear(after, _CHANNELS * pooled),
        nn.Unflatten(1, (_CHANNELS, pooled)),
        nn.ConvTranspose1d(_CHANNELS, 1, 5, 2, padding=2, output_padding=1 - before % 2),
        nn.Flatten(),
    )
    return encoder, decoder


def _regressions(codes: Floats, wanted: Floats) -> Floats:
    """Weights on the centred codes for 0, 1, 2... components: one fit gives them all."""
    rank = np.linalg.matrix_rank(codes - codes.mean(axis=0), _FAINTEST * len(codes) ** 0.5)
    count = min(_MOST_COMPONENTS, int(rank))
    steps = np.zeros((_MOST_COMPONENTS + 1, codes.shape[1], wanted.shape[1]))
    if count:
        with warnings.catch_warnings(action="ignore"):  # that fewer components sufficed
            pls = PLSRegression(count, scale=False).fit(codes, wanted)
        steps[1 : count + 1] = pls.x_rotations_.T[:, :, None] * pls.y_loadings_.T[:, None]
    return steps.cumsum(axis=0)


def _trained(data: DataSet, target: Target, options: Options) -> tuple[nn.Module, str]:
    assert data.spectra is not None
    every, wanted, spectra = np.arange(len(data)), target.encode(data), rows_of(data.spectra)
    denoiser, rank = _denoiser(data.spectra)
    stack, schedule = nn.Sequential(denoiser), _STACKING[options.full].given(options)
    codes = judged(stack, spectra, every, SIZES[0])
    for before, after in itertools.pairwise(SIZES):
        encoder, decoder = _autoencoder(before, after)
        pair, name = nn.Sequential(encoder, decoder), f"autoencoder {before} to {after}"
        fit(pair, rows_of(codes), codes, every, schedule, classes=False, name=name)
        coded = torch.from_numpy(judged(encoder, rows_of(codes), every, after))
        stack.extend([encoder, Standardised(coded)])
        codes = judged(stack, spectra, every, after)
    errors = np.zeros(_MOST_COMPONENTS + 1)
    for train, test in folds(data, options.seed):
        path = (codes[test] - codes[train].mean(axis=0)) @ _regressions(codes[train], wanted[train])
        errors += ((path + wanted[train].mean(axis=0) - wanted[test]) ** 2).sum(axis=(1, 2))
    components = 1 + int(errors[1:].argmin())

    def regressed() -> nn.Module:
        codes = judged(stack, spectra, every, SIZES[-1])
        weights = _regressions(codes, wanted)[components]
        return nn.Sequential(stack, _Affine(codes.mean(axis=0), weights, wanted.mean(axis=0)))

    fit(regressed(), spectra, wanted, every, _TUNING, classes=False, name="tuning through the PLSR")
    return regressed(), f"rank {rank}, {components} components"


def learner(arch: str, options: Options) -> Learner:
    def learn(data: DataSet, target: Target) -> Fitted:
        assert data.spectra is not None
        torch.manual_seed(options.seed)
        description = told(arch, options, "the autoencoders take fewer steps")
        train, held = hold_out(data, options.seed)
        say("training without a fifth of the groups, for the score, and then with them")
        with quietly():
            trial, _ = _trained(data.subset(train), target, options)
        raw = judged(trial, rows_of(data.spectra), held, target.width)
        unseen = Unseen(held, raw, "held out of a first training", kept_out=False)
        module, chosen = _trained(data, target, options)
        model = NetworkModel(module, f"{description}; {chosen}", data.subset([0, 1]))
        return model.calibrated(unseen, target.encode(data), target, most=20)

    return learn
