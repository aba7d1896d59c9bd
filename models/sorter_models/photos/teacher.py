"""Second opinions on the labels, from larger networks than the line has time for.

The networks stay frozen. A kernel ridge on their features gives each photo the classes that the
other groups suggest, which softens a wrong or doubtful label for the network that learns.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from sorter.sensing.arrays import Floats
from sorter.sensing.datasets import DataSet
from sorter_models.network_model import outputs_of
from sorter_models.photos.members import FOURTH, LARGE
from sorter_models.pretrained import NoWeightsError, pretrained
from sorter_models.progress import advance, say
from sorter_models.splits import Rows, group_folds
from sorter_models.targets import Target
from sorter_models.torch_parts import IMAGENET, FromPixels, texture

_DINO = "facebook/dinov2-small"
TEACHERS = {_DINO: 168, LARGE.repository: 224, FOURTH.repository: 160}  # and their sizes in px
MOST_PHOTOS = 4000  # beyond this, labels outvote their own noise, and the kernel grows too large
_PENALTIES = (0.03, 0.1, 0.3, 1.0)
_MOST_SHARE = 0.5


class _Features(nn.Module):
    def __init__(self, repository: str, folder: Path | None) -> None:
        super().__init__()
        self._tokens = repository == _DINO
        settings = {"img_size": TEACHERS[repository]} if self._tokens else {}
        self.scaled = FromPixels(*IMAGENET)
        self.body: Any = pretrained(repository, folder, **settings)

    def forward(self, photo: torch.Tensor) -> tuple[torch.Tensor]:
        if self._tokens:
            tokens = self.body.forward_features(self.scaled(photo))
            return (torch.cat([tokens[:, 0], tokens[:, 1:].mean(1), tokens[:, 1:].std(1)], 1),)
        last, maps = self.body.forward_intermediates(self.scaled(photo))
        return (torch.cat([*map(texture, maps), self.body.forward_head(last, pre_logits=True)], 1),)


def likeness(data: DataSet, folder: Path | None) -> Floats | None:
    """Rows x rows, from whichever teachers can be had."""
    kernels = []
    distinct = np.unique_all([data.fingerprint(row) for row in range(len(data))])
    photos = replace(data.only("photo"), process={}).subset(distinct.indices)
    for repository, size_px in TEACHERS.items() if len(data) <= MOST_PHOTOS else ():
        advance("consulting", [*TEACHERS].index(repository), len(TEACHERS))
        try:
            module = _Features(repository, folder)
        except NoWeightsError as error:
            say(f"going on without a teacher: {error}")
            continue
        say(f"asking {repository} for a second opinion")
        rows = outputs_of(module, size_px, photos)[0]
        rows = (rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-3 * rows.std() + 1e-9)
        rows = rows[distinct.inverse_indices]
        kernels.append(rows @ rows.T / rows.shape[1])
    return 1 + np.mean(kernels, axis=0) if kernels else None


def opinions(kernel: Floats, encoded: Floats, groups: Rows, target: Target, seed: int) -> Floats:
    """Each row's probabilities, from rows of other groups."""
    splits = group_folds(groups, seed, 20)
    tried = []
    for penalty in _PENALTIES:
        inverse = np.linalg.inv(kernel + penalty * np.eye(len(kernel)))
        pulls, unseen = inverse @ encoded, encoded.copy()
        for _, test in splits:  # exactly what refitting without them would give
            unseen[test] -= np.linalg.solve(inverse[np.ix_(test, test)], pulls[test])
        tried.append(unseen)
    best = min(tried, key=lambda unseen: ((unseen - encoded) ** 2).sum())
    return target.output(target.sharpness(best, encoded, most=30) * best)


def softened(
    kernel: Floats | None, encoded: Floats, groups: Rows, rows: Rows, target: Target, seed: int
) -> Floats:
    """`encoded`, with these rows' labels softened by what the others among them say."""
    wanted = encoded.copy()
    if kernel is not None:
        second = opinions(kernel[np.ix_(rows, rows)], encoded[rows], groups[rows], target, seed)
        # A teacher that does little better than chance gets little say.
        right = np.mean(second.argmax(axis=1) == encoded[rows].argmax(axis=1))
        chance = encoded[rows].mean(axis=0).max()
        share = np.clip((right - chance) / (1 - chance + 1e-9), 0, _MOST_SHARE)
        wanted[rows] += share * target.testable(encoded[rows])[:, None] * (second - encoded[rows])
    return wanted
