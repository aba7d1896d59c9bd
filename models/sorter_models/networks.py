"""The photo networks, and how each is best trained."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import timm
import torch
from torch import nn

from sorter.core.errors import BadInputError, mistake
from sorter_models.torch_parts import IMAGENET, FromPixels, texture

_MOBILENET = "mobilenetv3_small_100.lamb_in1k"
_IMAGENET_MEAN, _IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Network:
    make: Callable[[int, Path | None], nn.Module]  # from its output's width, and a weights file
    sizes_px: tuple[int, ...]  # best first
    learning_rate: float
    epochs: int
    least_steps: int


class Plain(nn.Module):
    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.scaled, self.body = FromPixels(*IMAGENET), body

    def forward(self, photo: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        scaled = self.scaled(photo)
        return self.body(scaled), texture(scaled)


def _mobilenet(width: int, weights: Path | None) -> nn.Module:
    source = {"file": str(_weights_file(weights))} if weights else None
    try:
        body = timm.create_model(
            _MOBILENET, True, pretrained_cfg_overlay=source, num_classes=width, drop_rate=0.2
        )
    except Exception as error:  # the hub's client, safetensors and torch share no narrower base
        why = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        if weights:
            allowed = f"must hold the weights of timm/{_MOBILENET} ({why})"
            raise BadInputError(mistake("train", "--weights", str(weights), allowed)) from None
        raise BadInputError(
            f"cannot fetch the pretrained weights timm/{_MOBILENET} from the model hub ({why}). "
            "Offline, copy its model.safetensors here and pass --weights, or use --arch tiny-cnn"
        ) from None
    # A random head's first gradients would scramble the pretrained layers.
    nn.init.zeros_(body.get_parameter("classifier.weight"))
    return body


def _weights_file(path: Path) -> Path:
    file = path / "model.safetensors" if path.is_dir() else path
    if not file.is_file():
        allowed = "no such file: name a model.safetensors, or the folder that holds it"
        raise BadInputError(mistake("train", "--weights", str(file), allowed))
    return file


def _tiny_cnn(width: int, weights: Path | None) -> nn.Module:
    if weights:
        raise BadInputError(mistake("train", "--weights", str(weights), "tiny-cnn takes none"))
    layers = list[nn.Module]()
    for before, after in ((3, 12), (12, 24), (24, 32), (32, 48)):
        layers += [nn.Conv2d(before, after, 3, 2, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(48, width))


NETWORKS = {
    "mobilenet": Network(_mobilenet, (160, 128, 96, 64), 6e-4, epochs=14, least_steps=80),
    "tiny-cnn": Network(_tiny_cnn, (64, 48, 32), 1e-2, epochs=14, least_steps=150),
}
