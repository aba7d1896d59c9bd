"""A photo's colours by zone. Where colour is the measurement, these beat any network."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from sorter.sensing.arrays import Floats
from sorter_models.novelty import highest
from sorter_models.torch_parts import IMAGENET

_GRID = 16  # every size of photo is a multiple of this
WHOLE, ITEM, MIDDLE = _ZONES = 9.0, 0.45, 0.15  # their reach from the centre, in half-sides
_DRIFT = 0.18  # of a sound lamp, as a logarithm


def centre_weights(side: int, width: float) -> torch.Tensor:
    """[side x side], summing to 1: a bell whose spread is `width` half-sides."""
    bell = torch.exp(-0.5 * (torch.linspace(-1, 1, side) / width) ** 2)
    return torch.outer(bell, bell).flatten() / bell.sum() ** 2


class Colours(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.zones = nn.Buffer(torch.stack([centre_weights(_GRID, w) for w in _ZONES], dim=1))
        self.mean, self.spread = (nn.Buffer(torch.tensor(each).view(3, 1)) for each in IMAGENET)

    def forward(self, scaled: torch.Tensor) -> torch.Tensor:
        """Each zone's mean light, its logarithm, which follows absorbance, and its spread."""
        cells = functional.avg_pool2d(scaled, int(scaled.shape[2]) // _GRID).flatten(2)
        light = cells * self.spread + self.mean
        means = torch.cat([light, (light + 0.02).log()], dim=1) @ self.zones
        spreads = ((light**2 @ self.zones - means[:, :3] ** 2).relu() + 1e-4).sqrt()
        return torch.cat([means, spreads], dim=1).flatten(1)


class Lamp(nn.Module):
    """Flags a photo that is darker or brighter than any in training, as under a failing lamp."""

    def __init__(self, colours: Floats, labels: Sequence[Any] | None) -> None:
        super().__init__()
        levels = _level(torch.tensor(colours).float()).numpy()
        low, high = (
            sign * torch.tensor(highest(sign * levels, 0.002, labels)).float() for sign in (-1, 1)
        )
        self.usual, self.reach = nn.Buffer((low + high) / 2), nn.Buffer(0.6 * (high - low) + _DRIFT)

    def forward(self, colours: torch.Tensor) -> torch.Tensor:
        """[N, 1], above 1 for an unfamiliar photo."""
        return ((_level(colours) - self.usual) / self.reach).abs()


def _level(colours: torch.Tensor) -> torch.Tensor:
    """The logarithm of the whole photo's light."""
    return colours[:, : 3 * len(_ZONES) : len(_ZONES)].mean(dim=1, keepdim=True).add(0.01).log()
