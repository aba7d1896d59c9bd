"""Photo networks that are trained whole: the usual baseline, and one that needs no download."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn

from sorter.core.errors import BadInputError, mistake
from sorter_models.learners import Options
from sorter_models.photos.colours import Colours
from sorter_models.pretrained import pretrained
from sorter_models.torch_parts import IMAGENET, FromPixels, texture


@dataclass(frozen=True)
class Network:
    module: nn.Module  # from a photo to raw outputs and the guard's features
    sizes_px: tuple[int, ...]  # best first; with several, the budget chooses
    learning_rate: float
    epochs: int
    least_steps: int


class _ResNet(nn.Module):
    def __init__(self, width: int, options: Options) -> None:
        super().__init__()
        body = pretrained("timm/resnet18.a1_in1k", options.weights)
        stages = list(body.children())
        self.early = nn.Sequential(FromPixels(*IMAGENET), *stages[:5])
        self.late = nn.Sequential(*stages[5:], head(512, width))
        self.early.requires_grad_(options.full)
        self._full = options.full

    def train(self, mode: bool = True) -> "_ResNet":
        super().train(mode)
        self.early.train(mode and self._full)
        return self

    def forward(self, photo: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        maps = self.early(photo)
        return self.late(maps), texture(maps)


class _TinyCnn(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.scaled, self.colours = FromPixels(*IMAGENET), Colours()
        layers = list[nn.Module]()
        for before, after in ((3, 12), (12, 24), (24, 32), (32, 48)):
            layers += [nn.Conv2d(before, after, 3, 2, 1, bias=False), nn.BatchNorm2d(after)]
            layers += [nn.ReLU()]
        self.body = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.head = nn.Linear(48, width)

    def forward(self, photo: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        scaled = self.scaled(photo)
        return self.head(self.body(scaled)), self.colours(scaled)


def head(features: int, width: int) -> nn.Linear:
    layer = nn.Linear(features, width)
    # A random head's first gradients would scramble the pretrained layers.
    nn.init.zeros_(layer.weight)
    return layer


def _resnet18(width: int, options: Options) -> Network:
    size_px, epochs = (224, 30) if options.full else (160, 8)
    return Network(_ResNet(width, options), (size_px,), 1e-3, epochs, least_steps=120)


def _tiny_cnn(width: int, options: Options) -> Network:
    if options.weights:
        allowed = "tiny-cnn takes none"
        raise BadInputError(mistake("train", "--weights", str(options.weights), allowed))
    return Network(_TinyCnn(width), (64, 48, 32), 7e-3, epochs=14, least_steps=240)


NETWORKS: dict[str, Callable[[int, Options], Network]] = {
    "resnet18": _resnet18,
    "tiny-cnn": _tiny_cnn,
}
