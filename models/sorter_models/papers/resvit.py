"""The coal paper's ResViT: a Transformer whose tokens are the places of ResNet-18's last map."""

from typing import Any

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from sorter.sensing.datasets import DataSet
from sorter_models.learners import Fitted, Learner, Options
from sorter_models.network_model import finished
from sorter_models.papers.cnn_cbam import PAPER, classifier
from sorter_models.papers.loop import Schedule, told
from sorter_models.papers.transfer import Plan, TwoParts, check_size, transfer
from sorter_models.pretrained import pretrained
from sorter_models.targets import Target
from sorter_models.torch_parts import IMAGENET, FromPixels, texture

FEATURES = 256
_BLOCKS, _HEADS = 4, 8
PLAN = Plan(224, PAPER, Schedule(30, 12, 3e-4, decay=1e-3, least_steps=200, anneal=True))


class _Early(nn.Module):
    def __init__(self, resnet: Any) -> None:
        super().__init__()
        stem = FromPixels(*IMAGENET), resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool
        self.first, self.second = nn.Sequential(*stem, resnet.layer1), resnet.layer2
        # The very windows of an adaptive pooling from 7 x 7 to 4 x 4, as one ONNX operator.
        pool = nn.AvgPool2d(3, stride=2, padding=1, count_include_pad=False)
        self.rest = nn.Sequential(resnet.layer3, resnet.layer4, pool)

    def forward(self, photo: Tensor) -> tuple[Tensor, Tensor]:
        first = self.first(photo)
        second = self.second(first)
        return self.rest(second), torch.cat([texture(first), texture(second)], dim=1)


def photo_branch(options: Options) -> tuple[nn.Module, nn.Module]:
    return around(pretrained("timm/resnet18.a1_in1k", options.weights))


def around(resnet: Any) -> tuple[nn.Module, nn.Module]:
    """The ResNet, and the Transformer that turns its maps into `FEATURES` numbers."""
    transformer = VisionTransformer(
        img_size=4,
        patch_size=1,
        in_chans=resnet.num_features,
        num_classes=0,
        embed_dim=FEATURES,
        depth=_BLOCKS,
        num_heads=_HEADS,
    )
    return _Early(resnet), transformer


def learner(arch: str, options: Options) -> Learner:
    def learn(data: DataSet, target: Target) -> Fitted:
        check_size(data)
        torch.manual_seed(options.seed)
        early, transformer = photo_branch(options)
        module = TwoParts(early, nn.Sequential(transformer, classifier(FEATURES, target.width)))
        description = told(arch, options, "the ResNet is frozen")
        unseen, features = transfer(module, PLAN, data, target, options)
        return finished(
            module, PLAN.photo_px, description, data, target, unseen, features, options.seed
        )

    return learn
