"""The plum paper's ViT-B/16."""

from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from sorter.sensing.arrays import Pixels
from sorter.sensing.datasets import DataSet
from sorter_models.learners import Fitted, Learner, Options
from sorter_models.network_model import finished
from sorter_models.papers.loop import Schedule, told
from sorter_models.papers.transfer import Plan, TwoParts, check_size, transfer
from sorter_models.pretrained import pretrained
from sorter_models.targets import Target
from sorter_models.torch_parts import FromPixels, texture

_HALF = (0.5, 0.5, 0.5)  # these weights were trained on pixels from -1 to 1
_HEAD_GAIN = 20.0  # the new head learns so many times as fast as the pretrained layers
_GUARD_BLOCKS = 2
_GUARD_STRIDE = 3  # of the channels: the guard's cost grows with their cube


def _turned(photo: Pixels, rng: Generator) -> Pixels:
    """One of the paper's ten copies: eight turns of 45 degrees, and two mirror images."""
    copy, side = int(rng.integers(10)), len(photo)
    if copy >= 8:
        return np.flip(photo, copy - 8)
    turn = cv2.getRotationMatrix2D(((side - 1) / 2, (side - 1) / 2), 45 * copy, 1)
    return cv2.warpAffine(photo, turn, (side, side), borderMode=cv2.BORDER_REPLICATE)


PLAN = Plan(
    224,
    full=Schedule(100, 32, 3e-5, anneal=True, enough_loss=0.005),
    shortened=Schedule(15, 32, 5e-5, least_steps=100, anneal=True),
    vary=_turned,
)


class _Early(nn.Module):
    """Gives the class token, and then every token as the last block's attention reads it."""

    def __init__(self, vit: Any) -> None:
        super().__init__()
        self.scaled, self.patches = FromPixels(_HALF, _HALF), vit.patch_embed
        self.token, self.places = vit.cls_token, vit.pos_embed
        self.first, self.rest = vit.blocks[:-1][:_GUARD_BLOCKS], vit.blocks[_GUARD_BLOCKS:-1]
        self.norm = vit.blocks[-1].norm1

    def forward(self, photo: Tensor) -> tuple[Tensor, Tensor]:
        patches = self.patches(self.scaled(photo))
        tokens = torch.cat([self.token.expand(patches.shape[0], -1, -1), patches], dim=1)
        tokens = self.first(tokens + self.places)
        features = texture(tokens[:, 1:, ::_GUARD_STRIDE].transpose(1, 2)[..., None])
        tokens = self.rest(tokens)
        return torch.cat([tokens[:, :1], self.norm(tokens)], dim=1), features


class _Late(nn.Module):
    """The last block and the head. Only the class token is read, so only it is worked out.

    With one query, the key and value weights apply to that query and to its result instead of
    to every token: the same numbers for a hundredth of the work, which lets a CPU train it.
    """

    def __init__(self, vit: Any, width: int) -> None:
        super().__init__()
        block = vit.blocks[-1]
        self.heads, self.join = block.attn.num_heads, block.attn.proj
        self.query, self.key, self.value = (
            nn.Parameter(each.unflatten(0, (self.heads, -1)).clone())
            for each in block.attn.qkv.weight.detach().chunk(3)
        )
        # The keys' bias adds the same to every token's score, which the softmax ignores.
        self.query_bias, _, self.value_bias = (
            nn.Parameter(each.view(self.heads, 1, -1).clone())
            for each in block.attn.qkv.bias.detach().chunk(3)
        )
        self.mlp = nn.Sequential(block.norm2, block.mlp)
        self.norm, self.head = vit.norm, nn.Linear(vit.embed_dim, width)
        nn.init.zeros_(self.head.weight)  # a random head would scramble the pretrained layers

    def forward(self, maps: Tensor) -> Tensor:
        token, tokens = maps[:, 0], maps[:, 1:]
        query = tokens[None, :, 0] @ self.query.mT + self.query_bias  # heads x N x head's width
        asked = (query @ self.key).transpose(0, 1) * self.key.shape[1] ** -0.5
        heard = ((asked @ tokens.mT).softmax(dim=-1) @ tokens).transpose(0, 1)
        values = heard @ self.value.mT + self.value_bias
        token = token + self.join(values.transpose(0, 1).flatten(1))
        raw: Tensor = self.head(self.norm(token + self.mlp(token)))
        return _HEAD_GAIN * raw


def network(vit: nn.Module, width: int) -> TwoParts:
    return TwoParts(_Early(vit), _Late(vit, width))


def learner(arch: str, options: Options) -> Learner:
    def learn(data: DataSet, target: Target) -> Fitted:
        check_size(data)
        torch.manual_seed(options.seed)
        module = network(pretrained("google/vit-base-patch16-224", options.weights), target.width)
        description = told(arch, options, "only the last block and the head learn")
        unseen, features = transfer(module, PLAN, data, target, options)
        return finished(
            module, PLAN.photo_px, description, data, target, unseen, features, options.seed
        )

    return learn
