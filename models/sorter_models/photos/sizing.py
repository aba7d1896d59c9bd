"""Chooses the networks, and the size of photo, that fit the time budget on this machine."""

from functools import cache

import numpy as np
import onnx
import torch
from torch import nn

from sorter_models.graphs import quickest_ms
from sorter_models.learners import Options
from sorter_models.photos.members import FOURTH, LARGE, SMALL, Backbone, Member, member_of
from sorter_models.pretrained import NoWeightsError
from sorter_models.progress import say, tell
from sorter_models.torch_parts import IMAGENET, FromPixels, exported

# Best first. The small network is in every one: it is cross-validated, and feeds the guard.
_PLANS = [
    (192, (SMALL, LARGE, FOURTH)),
    (192, (SMALL, LARGE)),
    (192, (SMALL, FOURTH)),
    *((size_px, (SMALL,)) for size_px in (192, 176, 160, 144, 128, 96, 64)),
]
_GUARD_MS, _GUARD_SHARE = 0.36, 0.11  # what resizing, the guard and the ridge add
_LEAST_RATIO = 2.0  # of a plan with several networks, to the small one's time


class _Timed(nn.Module):
    def __init__(self, member: Member) -> None:
        super().__init__()
        self.scaled, self.trunk, self.tail = FromPixels(*IMAGENET), member.trunk, member.tail

    def forward(self, photo: torch.Tensor) -> torch.Tensor:
        # Without the head, whose zeros would let the whole network be optimised away.
        features: torch.Tensor = self.tail.features(self.trunk(self.scaled(photo))[-1])
        return features


def _graph(member: Member) -> onnx.ModelProto:
    photos = torch.zeros(2, 192, 192, 3, dtype=torch.uint8)
    return exported(_Timed(member).eval(), photos, any_size=True)


def plan_within(options: Options, width: int, alone: bool) -> tuple[int, list[Member], float]:
    """The size, the networks and their time; over the budget if even the smallest is."""

    @cache
    def member(backbone: Backbone) -> Member | None:
        try:
            return member_of(backbone, width, options.weights)
        except NoWeightsError as error:
            if backbone is SMALL:
                tell(trouble="weights")
                raise
            say(f"going on without {backbone.name}: {error}")
            return None

    graph = cache(_graph)

    @cache
    def ms(backbone: Backbone, size_px: int) -> float:
        if (own := member(backbone)) is None:
            return float("inf")
        feed = {"photo": np.full((1, size_px, size_px, 3), 128, np.uint8)}
        return quickest_ms(graph(own), feed)

    for size_px, backbones in _PLANS:
        if len(backbones) > 1 and (alone or _LEAST_RATIO * ms(SMALL, size_px) > options.budget_ms):
            continue
        took_ms = _GUARD_MS + (1 + _GUARD_SHARE) * sum(ms(each, size_px) for each in backbones)
        if took_ms <= options.budget_ms:
            break
    return size_px, [own for each in backbones if (own := member(each))], took_ms
