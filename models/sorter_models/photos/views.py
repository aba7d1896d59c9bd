"""Runs the frozen trunks once over several views of each photo, so that epochs are cheap."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter.sensing.scaling import fit_photo
from sorter_models.photos.augmentation import augment, roomy
from sorter_models.photos.colours import Colours
from sorter_models.photos.members import Member, textures
from sorter_models.photos.steps import refuse_too_many
from sorter_models.progress import advance, say
from sorter_models.torch_parts import DEVICE, IMAGENET, FromPixels

LOOKED_AT = 4  # views of each photo whose colours, textures and looks are kept
_USUAL_PHOTOS = 1000


@dataclass(frozen=True)
class Views:
    """The first view of each row is its photo as it is."""

    maps: list[torch.Tensor]  # for each member: rows x views x height x width x channels
    known: Floats  # LOOKED_AT x rows x colours and process inputs
    textures: torch.Tensor  # LOOKED_AT x rows x features
    looks: list[torch.Tensor]  # each the same


def effort(usual: int, photos: int, rows: int) -> float:
    """Views or epochs for each row: more for a small set, and shared by rows of one photo."""
    return usual * float(np.clip(np.sqrt(_USUAL_PHOTOS / photos), 0.25, 2)) * photos / rows


@torch.no_grad()
def views_of(
    data: DataSet, members: list[Member], size_px: int, photos: int, rng: Generator
) -> Views:
    counts = [max(round(effort(m.backbone.views, photos, len(data))), LOOKED_AT) for m in members]
    scaling, colours = FromPixels(*IMAGENET).to(DEVICE), Colours().to(DEVICE)
    trunks = [member.trunk.to(DEVICE) for member in members]
    relit = bool(data.classes)
    kept, known, seen = list[torch.Tensor](), [], []
    looks = members[0].looks.to(DEVICE)
    for row in range(len(data)):
        photo = data.photo(row)
        large = roomy(photo, size_px)
        varied = [augment(large, size_px, rng, relit) for _ in range(max(counts) - 1)]
        scaled = scaling(
            torch.tensor(np.stack([fit_photo(photo, size_px), *varied]), device=DEVICE)
        )
        maps = [trunk(scaled[:count]) for trunk, count in zip(trunks, counts, strict=True)]
        last = [own[-1].permute(0, 2, 3, 1) for own in maps]
        if not kept:
            refuse_too_many(data, 2 * sum(own.numel() for own in last))
        kept = kept or [torch.empty(len(data), *own.shape, dtype=torch.half) for own in last]
        for store, own in zip(kept, last, strict=True):
            store[row] = own
        process = [[values[row] for values in data.process.values()]] * LOOKED_AT
        known.append(np.hstack([colours(scaled[:LOOKED_AT]).cpu().numpy(), process]))
        first = [own[:LOOKED_AT] for own in maps[0]]
        seen.append([each.cpu() for each in (textures(first), *looks(first[-1]))])
        advance("looking", row + 1, len(data))
        if (row + 1) % 250 == 0 or row + 1 == len(data):
            say(f"looked at {row + 1} of {len(data)} photos")
    early, *sets = (torch.stack(each, dim=1) for each in zip(*seen, strict=True))
    return Views(kept, np.stack(known, axis=1), early, sets)
