"""What the simulated items look like: a photo and a spectrum for each, from data sets."""

import random
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from sorter.daemon.setup import Setup
from sorter.inference.uses import input_of
from sorter.sensing.arrays import Pixels
from sorter.sensing.datasets import DataSet
from sorter.simulator.rendered import PRODUCTS, render
from sorter.simulator.rendered_benches import micrographs, with_strangers

RENDERED_ROWS = 120
LARGEST_PHOTO_PX, KEPT_PHOTOS = 640, 1200


@dataclass
class Supply:
    data: DataSet
    rows: list[int]  # for each item in turn, and then again


class Stock:
    """Each row is used as often as any other, so that scores compare with `evaluate`'s."""

    def __init__(self, sets: list[DataSet], seed: int) -> None:
        draw = random.Random(seed)
        photos = next((data for data in sets if data.has_photos), None)
        spectra = next((data for data in sets if data.spectra is not None), None)
        self.supplies: dict[str, Supply] = {}
        if photos:
            self.supplies["photo"] = Supply(photos, draw.sample(range(len(photos)), len(photos)))
        if spectra:
            self.supplies["spectrum"] = Supply(spectra, self._pair(spectra, draw))
        self.points: int | None = None  # of each simulated spectrum, if not the data's own bands
        self._spells: list[tuple[int, list[int]]] = []  # from an item on, the only turns to use
        self.photo = lru_cache(maxsize=KEPT_PHOTOS)(self._photo)

    @property
    def paired(self) -> bool:
        return len({id(supply.data) for supply in self.supplies.values()}) == 1

    def row(self, kind: str, item: int) -> int:
        rows = self.supplies[kind].rows
        if self._spells and (at := bisect_right(self._spells, item, key=lambda each: each[0])):
            turns = self._spells[at - 1][1]
            item = turns[item % len(turns)] if turns else item
        return rows[item % len(rows)]

    def decode(self, items: int) -> None:
        """The photos of the first so many, as far as they can be kept."""
        for item in range(min(items, KEPT_PHOTOS) * ("photo" in self.supplies)):
            self.photo(self.row("photo", item))

    def feed_only(self, label: str | None, from_item: int) -> None:
        """From one that no device has seen yet. With a class that no row has, all are fed."""
        found = (
            [turn for turn, row in enumerate(each.rows) if each.data.labels[row] == label]
            for each in self.supplies.values()
            if each.data.labels
        )
        after = max([from_item, *(start for start, _ in self._spells[-1:])])
        self._spells.append((after, next(filter(None, found), [])))

    def process(self, name: str, item: int) -> float:
        kind = next(kind for kind, supply in self.supplies.items() if name in supply.data.process)
        return float(self.supplies[kind].data.process[name][self.row(kind, item)])

    def _pair(self, spectra: DataSet, draw: random.Random) -> list[int]:
        photos = self.supplies.get("photo")
        if photos and photos.data is spectra:
            return photos.rows
        shuffled = draw.sample(range(len(spectra)), len(spectra))
        if not (photos and spectra.classes and spectra.classes == photos.data.classes):
            return shuffled
        assert spectra.labels and photos.data.labels
        pools = {c: [r for r in shuffled if spectra.labels[r] == c] for c in spectra.classes}
        rows = []
        for row in photos.rows:
            pool = pools[str(photos.data.labels[row])]
            pool.append(pool.pop(0))
            rows.append(pool[-1])
        return rows

    def _photo(self, row: int) -> Pixels:
        photo = self.supplies["photo"].data.photo(row)
        scale = LARGEST_PHOTO_PX / max(photo.shape)
        if scale >= 1:
            return photo
        size = max(round(photo.shape[1] * scale), 1), max(round(photo.shape[0] * scale), 1)
        return cv2.resize(photo, size, interpolation=cv2.INTER_AREA)


def stand_ins(setup: Setup, seed: int) -> list[DataSet]:
    """Rendered items: those that the recipe's models were trained on, if any were."""
    trained_on = {model.card.data for model in setup.models.values()}
    known = (p for p in PRODUCTS if trained_on & {data.name for data in render(p, 1, 0)})
    takes_process = any(use.process for use in setup.plan.models)
    product = next(known, "tailings" if takes_process else "plums")
    sets = render(product, RENDERED_ROWS, seed + 1000)
    if product == "wool":
        sets = [with_strangers(sets[0], seed)]
    if any(use.tile_px for use in setup.plan.models):
        sets.insert(0, micrographs(RENDERED_ROWS, seed + 1000))
    needed = {input_of(setup.station.stations[name]) for name in setup.plan.stations}
    if missing := needed - {kind for data in sets for kind in data.inputs}:
        sets += [data.only(*missing) for data in render("plums", RENDERED_ROWS, seed + 1000)]
    foreign = [
        model.wavelengths_nm[[0, -1]]
        for model in setup.models.values()
        if model.card.wavelengths_nm and model.card.data not in {data.name for data in sets}
    ]
    if foreign:
        index = next(i for i, data in enumerate(sets) if data.wavelengths_nm is not None)
        stretched = np.linspace(np.min(foreign), np.max(foreign), len(sets[index].spectrum(0)[0]))
        sets[index] = replace(sets[index], wavelengths_nm=stretched)
    return sets
