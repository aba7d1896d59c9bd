"""The tailings paper's crop, median filter and nine features of a photo."""

import math

import torch
from torch import Tensor, nn

PHOTO_PX = 600
_CROP_PX = 300
_WINDOW = 11
_STRIDE = 5  # the filtered picture is smooth, so every fifth pixel gives the same statistics


class Statistics(nn.Module):
    """Of grey: mean, variance, smoothness, skewness, energy and entropy. Then the mean R, G, B."""

    def __init__(self) -> None:
        super().__init__()
        centres = (PHOTO_PX - _CROP_PX) // 2 + torch.arange(_STRIDE // 2, _CROP_PX, _STRIDE)
        self.windows = nn.Buffer(centres[:, None] + torch.arange(_WINDOW) - _WINDOW // 2)
        self.luma = nn.Buffer(torch.tensor([299.0, 587.0, 114.0]))
        self.levels = nn.Buffer(torch.arange(256.0))

    def filtered(self, photo: Tensor) -> Tensor:
        """[N, pixels, RGB]."""
        count, places = len(self.windows), self.windows.flatten()
        near = photo.index_select(1, places).index_select(2, places)
        near = near.reshape(-1, count, _WINDOW, count, _WINDOW, 3).permute(0, 1, 3, 5, 2, 4)
        near = near.reshape(-1, count**2, 3, _WINDOW**2).float()
        return near.topk(_WINDOW**2 // 2 + 1, sorted=False).values.amin(dim=3)

    def forward(self, photo: Tensor) -> Tensor:
        pixels = self.filtered(photo)
        # Whole numbers, and no tie to round, so that every runtime finds the same levels.
        grey = (((pixels * self.luma).sum(dim=2) + 500.5) / 1000).floor()
        shares = (grey[..., None] == self.levels).float().mean(dim=1)
        mean = grey.mean(dim=1)
        offsets = grey - mean[:, None]
        variance = offsets.square().mean(dim=1)
        skewness = (offsets * offsets.square()).mean(dim=1) / (variance + 0.01) ** 1.5
        entropy = -(shares * shares.clamp(min=1e-6).log()).sum(dim=1) / math.log(2)
        smoothness = variance / (255**2 + variance)
        greys = [mean, variance, smoothness, skewness, shares.square().sum(dim=1), entropy]
        return torch.cat([torch.stack(greys, dim=1), pixels.mean(dim=1)], dim=1)


class Hsi(nn.Module):
    """Turns the last three columns from RGB into hue, saturation and intensity.

    Hue counts from that of these rows' mean, so that its jump of a full turn lies far from them.
    """

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        plane = torch.tensor([[2, 0], [-1, 3**0.5], [-1, -(3**0.5)]])
        x, y = rows[:, -3:].mean(0) @ plane
        cos, sin = torch.atan2(y, x).cos().item(), torch.atan2(y, x).sin().item()
        self.plane = nn.Buffer(plane @ torch.tensor([[cos, -sin], [sin, cos]]))

    def forward(self, rows: Tensor) -> Tensor:
        colour = rows[:, -3:]
        least, intensity = colour.amin(dim=1), colour.mean(dim=1)
        x, y = ((colour - least[:, None]) @ self.plane).unbind(dim=1)
        # By the half angle, which makes grey 0 and has no 0 / 0.
        hue = 2 * torch.atan(y / ((x.square() + y.square()).sqrt() + x + 1e-2))
        saturation = (intensity - least) / (intensity + 1e-2)
        return torch.cat([rows[:, :-3], torch.stack([hue, saturation, intensity], dim=1)], dim=1)
