"""Trains a pretrained photo network: all of it, or its late layers on the early ones' outputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.datasets import DataSet
from sorter.sensing.scaling import fit_photo
from sorter_models.learners import Options, Unseen
from sorter_models.papers.loop import Schedule, fit, judged, rows_of
from sorter_models.photos.augmentation import augment, roomy
from sorter_models.progress import quietly, say
from sorter_models.splits import Rows, hold_out
from sorter_models.targets import Target
from sorter_models.torch_parts import DEVICE

MAX_PHOTOS = 12_000  # each is held in memory, or its layers' outputs are: 300 kB at most
_MOST_VARIED = 48
_BATCH = 1  # larger batches of large maps overflow the CPU's caches
_REPORT_EVERY = 100


class TwoParts(nn.Module):
    """`early` gives its maps and the guard's features; `late` may read a spectrum too."""

    def __init__(self, early: nn.Module, late: nn.Module) -> None:
        super().__init__()
        self.early, self.late = early, late

    def forward(self, photo: Tensor, spectrum: Tensor | None = None) -> tuple[Tensor, Tensor]:
        maps, features = self.early(photo)
        return self.late(maps) if spectrum is None else self.late(maps, spectrum), features


@dataclass(frozen=True)
class Plan:
    photo_px: int
    full: Schedule
    shortened: Schedule
    vary: Callable[[Pixels, Generator], Pixels] = lambda photo, _: photo  # in the full training


def check_size(data: DataSet) -> None:
    if len(data) > MAX_PHOTOS:
        allowed = f"at most {MAX_PHOTOS:,} for this architecture"
        raise BadInputError(mistake(data.name, "photos", len(data), allowed))


def transfer(
    module: TwoParts, plan: Plan, data: DataSet, target: Target, options: Options
) -> tuple[Unseen, Floats]:
    """Train in place. Gives the held-out rows' outputs, and twice over every row's features."""
    train, held = hold_out(data, options.seed)
    alone, wanted, classes = data.only("photo"), target.encode(data), bool(target.classes)
    digests = [alone.fingerprint(row) for row in range(len(data))]
    _, firsts, which = np.unique(digests, return_index=True, return_inverse=True)
    spectra = rows_of(*([] if data.spectra is None else [data.spectra]))
    if options.full:
        _fit_whole(module, plan, data, target, train, options)
    maps, features = _early_outputs(module.early, plan.photo_px, alone.subset(firsts))

    def inputs(rows: Rows) -> list[Tensor]:
        return [maps[which[rows]].float(), *spectra(rows)]

    if not options.full:
        fit(module.late, inputs, wanted, train, plan.shortened.given(options), classes=classes)
    raw = judged(module.late, inputs, held, target.width)
    shifted = features + _shifts(module.early, plan, alone.subset(firsts), features, options.seed)
    return Unseen(held, raw, "held out", kept_out=True), np.r_[features[which], shifted[which]]


def _shifts(early: nn.Module, plan: Plan, data: DataSet, features: Floats, seed: int) -> Floats:
    """How a line's own crop and focus move the guard's features. A sample stands for all rows."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(data))[: min(len(data) // 4 + 1, _MOST_VARIED)]
    photos = [
        augment(roomy(data.photo(row), plan.photo_px), plan.photo_px, rng, vary_light=False).copy()
        for row in rows
    ]
    for photo in photos:  # a crop may end in a sliver of belt
        np.rot90(photo, int(rng.integers(4)))[0] = rng.integers(256, size=3)
    with quietly():
        varied = _early_outputs(early, plan.photo_px, replace(data.subset(rows), photos=photos))[1]
    return np.asarray((varied - features[rows])[rng.integers(len(rows), size=len(data))])


def _fit_whole(
    module: TwoParts, plan: Plan, data: DataSet, target: Target, train: Rows, options: Options
) -> None:
    rng = np.random.default_rng(options.seed)
    photos = {row: fit_photo(data.photo(row), plan.photo_px) for row in train.tolist()}
    spectra = rows_of(*([] if data.spectra is None else [data.spectra]))

    def inputs(rows: Rows) -> list[Tensor]:
        varied = np.stack([plan.vary(photos[row], rng) for row in rows.tolist()])
        return [torch.from_numpy(varied), *spectra(rows)]

    schedule = plan.full.given(options)
    fit(module, inputs, target.encode(data), train, schedule, classes=bool(target.classes))


@torch.no_grad()
def _early_outputs(early: nn.Module, photo_px: int, data: DataSet) -> tuple[Tensor, Floats]:
    early.eval().to(DEVICE)
    maps, features = torch.empty(0), []
    for start in range(0, len(data), _BATCH):
        if start % _REPORT_EVERY == 0:
            say(f"reading photo {start + 1} of {len(data)} with the pretrained layers")
        rows = range(start, min(start + _BATCH, len(data)))
        photos = np.stack([fit_photo(data.photo(row), photo_px) for row in rows])
        own, textures = early(torch.tensor(photos, device=DEVICE))
        if not start:
            maps = torch.empty(len(data), *own.shape[1:], dtype=torch.float16)
        maps[start : start + _BATCH] = own.cpu()
        features.append(textures.cpu().numpy())
    return maps, np.concatenate(features, dtype=np.float64)
