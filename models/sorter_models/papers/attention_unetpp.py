"""The wool paper's Attention U-Net++ in one dimension."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sorter.sensing.datasets import DataSet
from sorter_models.learners import Fitted, Learner, Options
from sorter_models.papers.bands import Bands
from sorter_models.papers.loop import Schedule, told
from sorter_models.papers.outliers import outliers
from sorter_models.papers.spectrum_networks import trained_on_spectra
from sorter_models.progress import say
from sorter_models.splits import hold_out
from sorter_models.targets import Target

_PAPER = Schedule(100, 10, 1e-3)
_SHORTENED = Schedule(20, 10, 4e-3, least_steps=400, anneal=True)
_WIDTHS = (16, 24, 32, 48, 64)
_MOST_BANDS = 128  # the paper's instrument has 125
_DENSE = 64


def _block(before: int, after: int) -> nn.Sequential:
    convolution = nn.Conv1d(before, after, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm1d(after), nn.ReLU())


class _Node(nn.Module):
    """X(i, j): its level's earlier nodes, gated by the node below, and joined with that."""

    def __init__(self, width: int, earlier: int, below: int) -> None:
        super().__init__()
        joined = earlier * width + below
        # One convolution of both inputs is the sum of one of each.
        self.gate = nn.Sequential(
            nn.Conv1d(joined, width // 2, 1), nn.ReLU(), nn.Conv1d(width // 2, 1, 1), nn.Sigmoid()
        )
        self.block = _block(joined, width)

    def forward(self, earlier: list[Tensor], below: Tensor) -> Tensor:
        skips, raised = torch.cat(earlier, dim=1), functional.interpolate(below, scale_factor=2)
        gated = skips * self.gate(torch.cat([skips, raised], dim=1))
        maps: Tensor = self.block(torch.cat([gated, raised], dim=1))
        return maps


class UNetPlusPlus(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.down, self.nodes = nn.ModuleList(), nn.ModuleDict()
        for level, own in enumerate(_WIDTHS):
            entry = [nn.MaxPool1d(2), _block(_WIDTHS[level - 1], own)] if level else _block(1, own)
            self.down.append(nn.Sequential(*entry, nn.Conv1d(own, own, 1), nn.ReLU()))
            for place in range(1, len(_WIDTHS) - level):
                self.nodes[f"{level},{place}"] = _Node(own, place, _WIDTHS[level + 1])
        self.head = nn.Sequential(
            nn.BatchNorm1d(_WIDTHS[0]),
            nn.Linear(_WIDTHS[0], _DENSE),
            nn.ReLU(),
            nn.Linear(_DENSE, width),
        )

    def forward(self, maps: Tensor) -> Tensor:
        levels = list[list[Tensor]]()
        for down in self.down:
            levels.append([maps := down(maps)])
            for level in reversed(range(len(levels) - 1)):
                node = self.nodes[f"{level},{len(levels[level])}"]
                levels[level].append(node(levels[level], levels[level + 1][-1]))
        raw: Tensor = self.head(levels[0][-1].mean(2))
        return raw


def learner(arch: str, options: Options) -> Learner:
    def learn(data: DataSet, target: Target) -> Fitted:
        assert data.spectra is not None
        torch.manual_seed(options.seed)
        description = told(arch, options, "fewer, larger steps")
        train, held = hold_out(data, options.seed)
        if len(far := outliers(data, train)):
            names = ", ".join(data.ids[row] for row in far)
            say(f"leaving out {len(far)} rows, of specimens far from their kind: {names}")
            description += f"; without the outliers {names}"
            train = np.setdiff1d(train, far)
        # The network ends in a mean over all bands, so only the shape tells it where it is.
        bands = Bands(data.spectra[train], _MOST_BANDS, 2 ** (len(_WIDTHS) - 1), alike=True)
        module = nn.Sequential(bands, UNetPlusPlus(target.width))
        schedule = (_PAPER if options.full else _SHORTENED).given(options)
        return trained_on_spectra(module, description, schedule, data, target, (train, held))

    return learn
