"""What every torch network shares: its device, its input's scaling, and its export."""

import logging
import warnings

import onnx
import torch
from torch import nn

from sorter_models.graphs import OPSET

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
torch.backends.cudnn.deterministic = True  # so that a seed repeats a training
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class FromPixels(nn.Module):
    """Puts the scaling of pixels inside the graph, so that the line has none to get wrong."""

    def __init__(self, mean: tuple[float, ...], spread: tuple[float, ...]) -> None:
        super().__init__()
        self.mean = nn.Buffer(255 * torch.tensor(mean).view(3, 1, 1))
        self.scale = nn.Buffer(1 / (255 * torch.tensor(spread).view(3, 1, 1)))

    def forward(self, photo: torch.Tensor) -> torch.Tensor:
        return (photo.permute(0, 3, 1, 2).float() - self.mean) * self.scale


def texture(maps: torch.Tensor) -> torch.Tensor:
    """Each channel's mean and spread over a picture: [N, C, H, W] to [N, 2 C]."""
    mean = maps.mean((2, 3), keepdim=True)
    spread = ((maps - mean).square().mean((2, 3)) + 1e-6).sqrt()
    return torch.cat([mean.flatten(1), spread], dim=1)


def exported(module: nn.Module, *examples: torch.Tensor, any_size: bool = False) -> onnx.ModelProto:
    """Of a module on the CPU, in eval mode. Each example has two rows."""
    free = {1: "height", 2: "width"} if any_size else {0: "N"}
    examples = tuple(example[:1] for example in examples) if any_size else examples
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            examples,
            dynamic_shapes=[free for _ in examples],
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    return model
