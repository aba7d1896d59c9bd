"""The default's pretrained networks, each cut into a frozen trunk and a tail that learns."""

import copy
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from sorter_models.photos.colours import ITEM, WHOLE, centre_weights
from sorter_models.photos.networks import head
from sorter_models.pretrained import pretrained
from sorter_models.torch_parts import texture


class Backbone(NamedTuple):
    name: str
    repository: str
    frozen: int  # stages
    views: int  # of each photo in a set of 1,000
    epochs: int  # likewise


SMALL = Backbone("mobilenetv3-small", "timm/mobilenetv3_small_100.lamb_in1k", 4, 16, 16)
LARGE = Backbone("mobilenetv3-large", "timm/mobilenetv3_large_100.ra_in1k", 5, 10, 10)
FOURTH = Backbone("mobilenetv4-small", "timm/mobilenetv4_conv_small.e2400_r224_in1k", 3, 10, 10)


class Trunk(nn.Module):
    def __init__(self, body: Any, frozen: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(body.conv_stem, body.bn1)
        self.stages = nn.ModuleList(body.blocks[:frozen])

    def forward(self, scaled: torch.Tensor) -> list[torch.Tensor]:
        """Each stage's maps."""
        maps = [self.stem(scaled)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class Tail(nn.Module):
    def __init__(self, body: Any, frozen: int, width: int) -> None:
        super().__init__()
        pooled = body.global_pool, body.conv_head, body.norm_head, body.act2, nn.Flatten()
        self.features = nn.Sequential(*body.blocks[frozen:], *pooled)
        self.head = nn.Sequential(nn.Dropout(0.2), head(body.head_hidden_size, width))

    def forward(self, maps: torch.Tensor) -> tuple[torch.Tensor]:
        return (self.head(self.features(maps)),)


def textures(maps: list[torch.Tensor]) -> torch.Tensor:
    """From a trunk's stages, the mean of each channel and the logarithm of its spread."""
    halves = [texture(each).chunk(2, dim=1) for each in maps]
    means, spreads = (torch.cat(each, dim=1) for each in zip(*halves, strict=True))
    return torch.cat([means, (spreads + 0.05).log()], dim=1)


class Looks(nn.Module):
    """The guard's sets of features, from the trunk and a copy of the next block that stays frozen.

    A tail will not do: it learns to put whatever it sees among the product's classes.
    """

    def __init__(self, body: Any, frozen: int) -> None:
        super().__init__()
        self.block = copy.deepcopy(body.blocks[frozen][0])

    def forward(self, maps: torch.Tensor) -> list[torch.Tensor]:
        whole, item = _pooled(maps, WHOLE, ITEM)
        return [whole.chunk(2, dim=1)[1], item, *_pooled(self.block(maps), ITEM)]


def _pooled(maps: torch.Tensor, *zones: float) -> tuple[torch.Tensor, ...]:
    """For each zone, the channels' means and then their spreads."""
    weights = torch.stack([centre_weights(int(maps.shape[2]), zone) for zone in zones], dim=1)
    cells, weights = maps.flatten(2), weights.to(maps.device)
    means = cells @ weights
    spreads = (((cells * cells) @ weights - means * means).relu() + 1e-3).sqrt()
    return torch.cat([means, spreads], dim=1).unbind(2)


class Member(NamedTuple):
    backbone: Backbone
    trunk: Trunk
    tail: Tail  # untrained
    looks: Looks


def member_of(backbone: Backbone, width: int, weights: Path | None) -> Member:
    body = pretrained(backbone.repository, weights).eval()
    body.to(memory_format=torch.channels_last)
    cut = backbone.frozen
    return Member(backbone, Trunk(body, cut), Tail(body, cut, width), Looks(body, cut))
