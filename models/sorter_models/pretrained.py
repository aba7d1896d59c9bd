"""Finds a pretrained network's weights, on the model hub or in the user's folder."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import nn

from sorter.core.errors import BadInputError, mistake

Weights = dict[str, torch.Tensor]
# Those that are not timm's own, and timm's name for the same layers.
_TRANSFORMERS = {
    "google/vit-base-patch16-224": "vit_base_patch16_224",
    "facebook/dinov2-small": "vit_small_patch14_dinov2",
}
_RENAMED = {
    r"^vit\.": "",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.": "",
    r"^encoder\.layer": "blocks",
    r"^layernorm\.": "norm.",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention": "attn",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}
_CLASSIFIER = re.compile(r"(classifier|fc|head\.fc|head|pooler\.dense)\.(weight|bias)")
_MOST_FILES = 64


class NoWeightsError(BadInputError):
    """A choice among networks can go on without this one."""


def pretrained(repository: str, folder: Path | None, **settings: Any) -> nn.Module:
    """The network without its classifier. In a folder, a file is known by its layers."""
    name = _TRANSFORMERS.get(repository, repository.removeprefix("timm/"))
    network: nn.Module = timm.create_model(name, num_classes=0, **settings)
    wanted = network.state_dict()
    for weights in _files(repository, folder):
        if repository in _TRANSFORMERS and "cls_token" in (weights := _as_timm(weights)):
            if weights["cls_token"].shape != wanted["cls_token"].shape:
                continue
            weights = checkpoint_filter_fn(weights, network)  # type: ignore[arg-type]
        own = {key: each.shape for key, each in weights.items() if not _CLASSIFIER.match(key)}
        if own == {key: each.shape for key, each in wanted.items()}:
            network.load_state_dict({key: weights[key] for key in wanted})
            return network
    allowed = f"must be, or hold, the model.safetensors of {repository}"
    raise NoWeightsError(mistake("train", "--weights", str(folder), allowed))


def _files(repository: str, folder: Path | None) -> Iterator[Weights]:
    if folder is None:
        try:
            files = [Path(hf_hub_download(repository, "model.safetensors"))]
        except Exception as error:  # the hub's client and its transports share no narrower base
            why = str(error).strip().partition("\n")[0][:200] or type(error).__name__
            raise NoWeightsError(
                f"cannot fetch {repository} from the model hub ({why}). Offline, copy its "
                "model.safetensors here and pass --weights, or use --arch tiny-cnn"
            ) from None
    else:
        files = sorted(folder.rglob("*.safetensors")) if folder.is_dir() else [folder]
    for file in files[:_MOST_FILES]:
        try:
            yield load_file(file)
        except (OSError, SafetensorError) as error:
            allowed = f"must be a .safetensors file, or a folder that holds some ({error})"
            raise BadInputError(mistake("train", "--weights", str(file), allowed)) from None


def _as_timm(weights: Weights) -> Weights:
    renamed = {}
    for key, tensor in weights.items():
        for old, new in _RENAMED.items():
            key = re.sub(old, new, key)
        renamed[key] = tensor
    for key in [key for key in renamed if ".query." in key]:
        parts = [renamed.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        renamed[key.replace("query", "qkv")] = torch.cat(parts)
    renamed.pop("mask_token", None)
    return renamed
