"""Draws the specimens of the presets that have no belt: cloth, polished coal and slurry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.datasets import DataSet

WOOL_PERCENT = {"low": (5, 10, 20), "medium": (30, 40, 50, 60), "high": (80, 100)}
PROBE_MM = 5, 6, 8, 9, 19
STRANGER_EVERY = 5
# Each band's centre and width in nm, and its depth.
_FIBRES = {
    "wool": ((1185, 28, 0.05), (1440, 30, 0.08), (1505, 42, 0.2)),
    "polyester": ((1128, 16, 0.06), (1412, 22, 0.05), (1660, 16, 0.24)),
    "acrylic": ((1195, 20, 0.08), (1390, 20, 0.07), (1700, 24, 0.2)),
    "leather": ((1210, 22, 0.16), (1400, 25, 0.1), (1465, 60, 0.45)),
}
_NM = np.linspace(908.1, 1676.2, 125)

MACERALS = "inertinite", "liptinite", "vitrinite"
MICROGRAPH_PX, TILE_PX = 2264, 256
_DRAWN_PX = MICROGRAPH_PX // 4
_TILES = round(MICROGRAPH_PX / TILE_PX)
_PUREST, _TILES_A_PICTURE = 0.75, 20


def wool(ids: list[str], rng: Generator) -> list[DataSet]:
    """A scan of each cloth from each of the probe's distances."""
    labels, groups, spectra = list[str](), list[str](), list[Floats]()
    while len(labels) < len(ids):
        label = str(rng.choice(list(WOOL_PERCENT), p=[0.34, 0.43, 0.23]))
        share = rng.choice(WOOL_PERCENT[label]) / 100
        # Middling blends are knitwear, which is where acrylic is used.
        acrylic = (1 - share) * (rng.uniform(0.5, 1) if label == "medium" else rng.uniform(0, 0.1))
        spectra += _scans(rng, wool=share, acrylic=acrylic, polyester=1 - share - acrylic)
        groups += [ids[len(labels)]] * len(PROBE_MM)
        labels += [label] * len(PROBE_MM)
    rows = slice(len(ids))
    scans = np.array(spectra[rows], np.float32)
    return [DataSet("rendered-wool", ids, groups[rows], "wool", labels[rows], _NM, scans)]


def with_strangers(cloths: DataSet, seed: int) -> DataSet:
    """Some are leather, which holds no wool and is like nothing in training."""
    assert cloths.spectra is not None
    rng, spectra = np.random.default_rng(seed), cloths.spectra.copy()
    labels = [str(label) for label in cloths.labels or ()]
    for row in range(0, len(cloths), STRANGER_EVERY):
        spectra[row], labels[row] = _scans(rng, leather=1.0)[0], "low"
    return replace(cloths, spectra=spectra, labels=labels)


def _scans(rng: Generator, **shares: float) -> list[Floats]:
    bands = [
        (nm, width, share * depth) for f, share in shares.items() for nm, width, depth in _FIBRES[f]
    ]
    bands += [(1450, 35, rng.uniform(0, 0.02)), (880, 70, rng.uniform(0, 0.08))]  # water, dye
    absorbed = sum(depth * np.exp(-0.5 * ((_NM - nm) / width) ** 2) for nm, width, depth in bands)
    cloth = rng.uniform(0.9, 1.1) * absorbed + rng.uniform(0.1, 0.2)
    return [cloth + 0.012 * mm + rng.normal(0, 0.001, len(_NM)) for mm in PROBE_MM]


def macerals(ids: list[str], rng: Generator) -> list[DataSet]:
    """Tiles that are mostly of one maceral, grouped by their micrograph."""
    photos, labels, groups = list[Pixels](), list[str](), list[str]()
    side = _DRAWN_PX // _TILES
    while len(photos) < len(ids):
        (picture, kinds), group = _section(rng), ids[len(photos)]
        for top, left in rng.integers(0, _DRAWN_PX - side, (_TILES_A_PICTURE, 2)):
            area = np.s_[top : top + side, left : left + side]
            counts = np.bincount(kinds[area].ravel())
            if counts.max() >= _PUREST * side**2 and len(photos) < len(ids):
                photos.append(_enlarged(picture[area], 2 * side))
                labels.append(MACERALS[counts.argmax()])
                groups.append(group)
    return [
        DataSet("rendered-macerals", ids, groups, "maceral", labels, photos=photos, tile_px=TILE_PX)
    ]


@dataclass(frozen=True)
class Micrographs(Sequence[Pixels]):
    """Each is drawn when it is asked for, as it takes 15 MB."""

    rows: int
    seed: int

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, row: Any) -> Any:
        rng = np.random.default_rng([self.seed, range(self.rows)[row]])
        return _enlarged(_section(rng)[0], MICROGRAPH_PX)


def micrographs(count: int, seed: int) -> DataSet:
    ids = [f"micrograph-{seed}-{row}" for row in range(count)]
    return DataSet("rendered-micrographs", ids, ids, photos=Micrographs(count, seed))


def _section(rng: Generator) -> tuple[Pixels, Pixels]:
    """A grey picture under reflected light, and each pixel's maceral."""
    richness = rng.normal((-0.2, -0.6, 0.6), 0.4)
    kinds = np.argmax([_cloud(rng, 4, _DRAWN_PX) + each for each in richness], axis=0)
    looks = (
        185 - 110 * (_cloud(rng, 90, _DRAWN_PX) > 0.9),  # bright, with empty cells
        48 + 9 * _cloud(rng, 40, _DRAWN_PX),
        112 + 3 * _cloud(rng, 25, _DRAWN_PX),
    )
    grey = np.choose(kinds, looks) * rng.uniform(0.92, 1.08)
    return grey.clip(0, 255).astype(np.uint8), kinds.astype(np.uint8)


def _enlarged(grey: Pixels, side_px: int) -> Pixels:
    return cv2.cvtColor(cv2.resize(grey, (side_px, side_px)), cv2.COLOR_GRAY2RGB)


def tailings(ids: list[str], rng: Generator) -> list[DataSet]:
    """Ash makes a slurry paler and browner, and more solids make it darker."""
    ash, solids = rng.uniform(24, 69, len(ids)), rng.uniform(20, 80, len(ids)).round(1)
    photos = []
    for percent, g_per_l in zip(ash, solids, strict=True):
        level = (25 + 1.9 * percent) * (1.25 - 0.005 * g_per_l)
        tint = np.array([1.04 + 0.002 * percent, 1.0, 0.92 - 0.002 * percent])
        tint *= rng.normal(1, 0.01, 3)
        swirl = 1 + rng.uniform(0.02, 0.05) * _cloud(rng, 16, 128)
        photos.append((level * swirl[..., None] * tint).clip(0, 255).astype(np.uint8))
    data = DataSet("rendered-tailings", ids, ids, "ash_percent", ash.tolist(), photos=photos)
    return [replace(data, process={"concentration_g_per_l": solids.astype(np.float32)})]


def _cloud(rng: Generator, cells: int, side_px: int) -> Floats:
    coarse = rng.standard_normal((cells, cells), np.float32)
    return np.asarray(cv2.resize(coarse, (side_px, side_px), interpolation=cv2.INTER_CUBIC))
