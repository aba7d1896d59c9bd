from dataclasses import replace
from types import SimpleNamespace

import pytest
from timm.models.resnet import BasicBlock, ResNet
from timm.models.vgg import cfgs
from timm.models.vision_transformer import VisionTransformer
from torch import nn

from sorter_models.papers import attention_unetpp, resvit, tr_vgg16, vit


def narrow_vgg(*_):
    layers, before = [], 3
    for each in cfgs["vgg16"]:
        if each == "M":
            layers.append(nn.MaxPool2d(2))
        else:
            layers += [nn.Conv2d(before, before := each // 16, 3, padding=1), nn.ReLU(True)]
            nn.init.kaiming_normal_(layers[-2].weight)
    return SimpleNamespace(features=nn.Sequential(*layers), num_features=before)


def narrow_vit(*_):
    return VisionTransformer(patch_size=56, embed_dim=24, depth=2, num_heads=3, num_classes=0)


def narrow_resnet(*_):
    # With fewer channels, torch's AVX-512 kernel for a strided 1 x 1 convolution crashes.
    resnet = ResNet(BasicBlock, [1] * 4, channels=(16,) * 4, zero_init_last=False)
    resnet.conv1.stride, resnet.maxpool = (4, 4), nn.Identity()
    return resnet


@pytest.fixture
def small(monkeypatch):
    """The same architectures with few, narrow and random layers, so that nothing is fetched."""
    monkeypatch.setattr(vit, "pretrained", narrow_vit)
    monkeypatch.setattr(resvit, "pretrained", narrow_resnet)
    monkeypatch.setattr(resvit, "_BLOCKS", 1)
    monkeypatch.setattr(resvit, "FEATURES", 32)
    monkeypatch.setattr(tr_vgg16, "pretrained", narrow_vgg)
    monkeypatch.setattr(tr_vgg16, "PLAN", replace(tr_vgg16.PLAN, photo_px=64))
    monkeypatch.setattr(attention_unetpp, "_WIDTHS", (8, 12, 16))
