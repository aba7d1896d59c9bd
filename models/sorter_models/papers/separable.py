"""Depthwise separable convolutions, and how to make them from a pretrained network's full ones."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

_MOST_PLACES = 20_000  # that the least squares of one layer reads
_RIDGE = 0.03  # with much less, an unusual picture's errors grow from layer to layer


class Separable(nn.Module):
    def __init__(self, before: int, after: int, filters: int = 1) -> None:
        super().__init__()
        between = before * filters
        self.depthwise = nn.Conv2d(before, between, 3, padding=1, groups=before, bias=False)
        self.pointwise = nn.Conv2d(between, after, 1, bias=False)
        self.norm = nn.BatchNorm2d(after)

    def forward(self, maps: Tensor) -> Tensor:
        maps = maps.contiguous(memory_format=torch.channels_last)  # far quicker on a CPU
        return torch.relu_(self.norm(self.pointwise(self.depthwise(maps))))


@torch.no_grad()
def separated(layers: Iterable[nn.Module], sample: Tensor, filters: int) -> list[nn.Module]:
    """VGG's convolutions and poolings, each convolution with its ReLU made a `Separable`.

    Factorising the weights alone loses a little at each layer, and nearly everything after ten.
    So each layer is then fitted to give the original's output for the sample from what the
    layers already made give it, which also mends their errors.
    """
    made = list[nn.Module]()
    theirs = ours = sample
    for layer in layers:
        theirs = layer(theirs)
        if isinstance(layer, nn.Conv2d):
            # One grey channel through one filter would be all that the network ever saw.
            made.append(_like(layer, ours, theirs, 9 if layer.in_channels == 1 else filters))
        elif isinstance(layer, nn.MaxPool2d):
            made.append(layer)
        else:
            continue
        ours = made[-1](ours)
    return made


def _like(full: nn.Conv2d, given: Tensor, wanted: Tensor, filters: int) -> Separable:
    layer = Separable(full.in_channels, full.out_channels, filters).to(given.device).eval()
    kernels = full.weight.flatten(2).transpose(0, 1)  # for each input channel, outputs x 9
    main = torch.linalg.svd(kernels.mT @ kernels).Vh[:, :filters]
    layer.depthwise.weight.copy_(main.reshape(-1, 1, 3, 3))
    x, y = (maps.movedim(1, -1).flatten(0, 2) for maps in (layer.depthwise(given), wanted))
    places = torch.randperm(len(x))[:_MOST_PLACES]
    x, y = x[places], y[places]
    centre, level = x.mean(0), y.mean(0)
    x, y = x - centre, y - level
    gram = (x.T @ x).double()
    ridge = (_RIDGE * gram.diagonal().mean() + 1e-6) * torch.eye(len(gram), device=gram.device)
    # Where the sample says nothing, the factorised weights stand.
    factorised = (main @ kernels.mT).flatten(0, 1)
    change = torch.linalg.solve(gram + ridge, (x.T @ (y - x @ factorised)).double())
    weights = factorised + change.float()
    layer.pointwise.weight.copy_(weights.T[..., None, None])
    variance = (x @ weights).square().mean(0)
    stats = {"running_mean": centre @ weights, "running_var": variance}
    scaling = {"weight": (variance + layer.norm.eps).sqrt(), "bias": level}
    layer.norm.load_state_dict(stats | scaling, strict=False)
    return layer
