"""The macerals paper's TR-VGG-16: VGG-16 made separable, with one Res2Net block."""

from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from sorter.sensing.arrays import Pixels
from sorter.sensing.datasets import DataSet
from sorter.sensing.scaling import fit_photo
from sorter_models.learners import Fitted, Learner, Options
from sorter_models.network_model import finished
from sorter_models.papers.loop import Schedule, told
from sorter_models.papers.separable import Separable, separated
from sorter_models.papers.transfer import Plan, TwoParts, check_size, transfer
from sorter_models.pretrained import pretrained
from sorter_models.progress import say
from sorter_models.splits import hold_out
from sorter_models.targets import Target
from sorter_models.torch_parts import DEVICE, IMAGENET, texture

_FILTERS = 3  # for each channel; with one, too little of VGG's features is left
_SAMPLES = 48  # quarters of training photos, on which the separable layers are fitted
_FIRST, _SECOND, _FOURTH = 3, 6, 14  # layers up to each of these poolings
_SCALES = 4
_HIDDEN = 512
_DROPOUT = 0.75


def _varied(photo: Pixels, rng: Generator) -> Pixels:
    """As it is, or with one of the paper's five changes."""
    grey: Pixels = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
    match int(rng.integers(6)):
        case 1:
            grey = cv2.equalizeHist(grey)
        case 2:
            grey = grey + rng.normal(0, 0.1 * 255, grey.shape)
        case 3:
            grey = rng.poisson(grey)
        case 4:
            grey = np.where(rng.random(grey.shape) < 0.9, grey, rng.choice([0, 255], grey.shape))
        case 5:
            zooms = 2 ** rng.uniform(-1, 1, 2)
            matrix = np.c_[np.diag(zooms), (1 - zooms) * len(grey) / 2]
            grey = cv2.warpAffine(grey, matrix, grey.shape, borderMode=cv2.BORDER_REFLECT)
    return grey.clip(0, 255).astype(np.uint8)[..., None].repeat(3, axis=2)


PLAN = Plan(
    256,
    full=Schedule(60, 32, 1e-3),
    shortened=Schedule(5, 12, 1.5e-3, least_steps=60, anneal=True),
    vary=_varied,
)


class _Grey(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        mean, spread = (float(np.mean(each)) for each in IMAGENET)
        self.weights = nn.Buffer(torch.tensor([0.299, 0.587, 0.114]) / (255 * spread))
        self.offset = mean / spread

    def forward(self, photo: Tensor) -> Tensor:
        return (photo.float() * self.weights).sum(dim=3)[:, None] - self.offset


class _Early(nn.Module):
    def __init__(self, layers: list[nn.Module]) -> None:
        super().__init__()
        self.first = nn.Sequential(_Grey(), *layers[:_FIRST])
        self.second, self.rest = (
            nn.Sequential(*layers[_FIRST:_SECOND]),
            nn.Sequential(*layers[_SECOND:]),
        )

    def forward(self, photo: Tensor) -> tuple[Tensor, Tensor]:
        first = self.first(photo)
        second = self.second(first)
        # The layers see grey, but a picture of the wrong colour is unfamiliar all the same.
        colour = texture(photo.permute(0, 3, 1, 2) / 16)
        return self.rest(second), torch.cat([colour, texture(first), texture(second)], dim=1)


class Res2Net(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        part = width // _SCALES
        self.enter = nn.Sequential(
            nn.Conv2d(width, width, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU()
        )
        self.scales = nn.ModuleList(Separable(part, part) for _ in range(_SCALES - 1))
        norm = nn.BatchNorm2d(width)
        nn.init.zeros_(norm.weight)  # so it starts by passing on what the pretrained layers expect
        self.leave = nn.Sequential(nn.Conv2d(width, width, 1, bias=False), norm)

    def forward(self, maps: Tensor) -> Tensor:
        parts = list(self.enter(maps).chunk(_SCALES, dim=1))
        for place, scale in enumerate(self.scales, 1):
            parts[place] = scale(parts[place] + parts[place - 1] if place > 1 else parts[place])
        return torch.relu(maps + self.leave(torch.cat(parts, dim=1)))


def network(vgg: Any, sample: Tensor, width: int) -> TwoParts:
    """`sample` is of uint8 photos."""
    first, channels = vgg.features[0], vgg.num_features
    first.weight, first.in_channels = nn.Parameter(first.weight.sum(1, keepdim=True)), 1
    layers = separated(vgg.features.to(DEVICE), _Grey()(sample).to(DEVICE), _FILTERS)
    head = [nn.Linear(channels, _HIDDEN), nn.BatchNorm1d(_HIDDEN), nn.ReLU()]
    head += [nn.Dropout(_DROPOUT), nn.Linear(_HIDDEN, width)]
    pooled = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    late = nn.Sequential(Res2Net(channels), *layers[_FOURTH:], *pooled, *head)
    return TwoParts(_Early(layers[:_FOURTH]), late)


def _sample(data: DataSet, seed: int) -> Tensor:
    rng, half = np.random.default_rng(seed), PLAN.photo_px // 2
    crops = []
    for row in np.resize(rng.permutation(hold_out(data, seed)[0]), _SAMPLES):
        top, left = rng.integers(half + 1, size=2)
        photo = np.rot90(fit_photo(data.photo(row), PLAN.photo_px), int(rng.integers(4)))
        crops.append(photo[top : top + half, left : left + half])
    return torch.from_numpy(np.stack(crops))


def learner(arch: str, options: Options) -> Learner:
    def learn(data: DataSet, target: Target) -> Fitted:
        check_size(data)
        torch.manual_seed(options.seed)
        vgg = pretrained("timm/vgg16.tv_in1k", options.weights)
        description = told(arch, options, "the first ten convolutions are frozen")
        say("fitting separable convolutions to VGG-16's")
        module = network(vgg, _sample(data, options.seed), target.width)
        unseen, features = transfer(module, PLAN, data, target, options)
        return finished(
            module, PLAN.photo_px, description, data, target, unseen, features, options.seed
        )

    return learn
