"""The coal paper's spectrum network: Savitzky-Golay smoothing, then a 1-D CNN with CBAM."""

import itertools

import torch
from scipy.signal import savgol_coeffs
from torch import Tensor, nn

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.learners import Fitted, Learner, Options
from sorter_models.papers.bands import Bands
from sorter_models.papers.loop import Schedule, told
from sorter_models.papers.spectrum_networks import trained_on_spectra
from sorter_models.splits import hold_out
from sorter_models.targets import Target

FEATURES = 128
PAPER = Schedule(100, 12, 8e-5, decay=1e-3)  # for all three of its networks
SHORTENED = Schedule(50, 12, 1e-3, decay=1e-3, least_steps=600, anneal=True)
_WIDTHS = (1, 16, 32, 64)
_WINDOW = 11
_MOST_BANDS = {True: 2048, False: 256}  # in full as many as the paper's, and shortened


class Cbam(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(width, width // 8), nn.ReLU(), nn.Linear(width // 8, width)
        )
        self.along = nn.Conv1d(2, 1, 7, padding=3)

    def forward(self, maps: Tensor) -> Tensor:
        maps = maps * torch.sigmoid(self.mlp(maps.mean(2)) + self.mlp(maps.amax(2)))[..., None]
        return maps * torch.sigmoid(self.along(torch.stack([maps.mean(1), maps.amax(1)], dim=1)))


def spectrum_branch(spectra: Floats, options: Options) -> nn.Sequential:
    """From a spectrum to `FEATURES` numbers; `spectra` set the scaling."""
    window = min(_WINDOW, spectra.shape[1] // 8 | 1)  # a few bands are no curve to smooth
    taps = savgol_coeffs(window, polyorder=2) if window > 3 else None
    bands = Bands(spectra, _MOST_BANDS[options.full], 8, taps)
    layers: list[nn.Module] = [bands]
    for before, after in itertools.pairwise(_WIDTHS):
        layers += [nn.Conv1d(before, after, 7, padding=3, bias=False), nn.BatchNorm1d(after)]
        layers += [nn.ReLU(), nn.MaxPool1d(2)]
    fixed = nn.Linear(_WIDTHS[-1] * bands.length // 8, FEATURES)
    return nn.Sequential(*layers, Cbam(_WIDTHS[-1]), nn.Flatten(), fixed, nn.ReLU())


def classifier(features: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Dropout(0.2), nn.Linear(features, width))


def learner(arch: str, options: Options) -> Learner:
    def learn(data: DataSet, target: Target) -> Fitted:
        assert data.spectra is not None
        torch.manual_seed(options.seed)
        split = hold_out(data, options.seed)
        branch = spectrum_branch(data.spectra[split[0]], options)
        module = nn.Sequential(branch, classifier(FEATURES, target.width))
        description = told(arch, options, "fewer, larger steps, on at most 256 bands")
        schedule = (PAPER if options.full else SHORTENED).given(options)
        return trained_on_spectra(module, description, schedule, data, target, split)

    return learn
