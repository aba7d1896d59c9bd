"""The default photo model as one network: the blend of its candidates, and its guard."""

from collections.abc import Sequence

import torch
from torch import nn

from sorter_models.photos.colours import Colours, Lamp
from sorter_models.photos.members import Looks, Tail, Trunk, textures
from sorter_models.photos.neighbours import Neighbours
from sorter_models.torch_parts import IMAGENET, FromPixels


class Ensemble(nn.Module):
    def __init__(
        self,
        trunks: Sequence[Trunk],
        tails: Sequence[Tail],
        tail_weight: float,
        linear: nn.Linear,
        looks: Looks,
        neighbours: Neighbours,
        lamp: Lamp,
    ) -> None:
        """`linear` reads colours, process inputs and, if wide enough, the first textures."""
        super().__init__()
        self.scaled, self.colours, self.looks = FromPixels(*IMAGENET), Colours(), looks
        self.trunks, self.tails = nn.ModuleList(trunks), nn.ModuleList(tails)
        self.linear, self.neighbours, self._weight = linear, neighbours, tail_weight
        self.lamp = lamp

    def forward(
        self, photo: torch.Tensor, process: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, ...]:
        scaled = self.scaled(photo)
        maps = [trunk(scaled) for trunk in self.trunks]
        known = self.colours(scaled)
        known = known if process is None else torch.cat([known, process], dim=1)
        textured = self.linear.in_features > known.shape[1]
        raw = self.linear(torch.cat([known, textures(maps[0])], dim=1) if textured else known)
        for tail, own in zip(self.tails, maps, strict=False):
            raw = raw + self._weight / len(self.tails) * tail(own[-1])[0]
        return raw, known, self.neighbours(self.looks(maps[0][-1])), self.lamp(known)
