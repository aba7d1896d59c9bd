"""Cuts a data set's pictures into labelled tiles, the same as the line classifies."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from sorter.core.errors import BadInputError, mistake
from sorter.inference.parts import cut_tiles, tile_grid
from sorter.sensing.arrays import Pixels
from sorter.sensing.datasets import DataSet
from sorter.sensing.finding import left_out
from sorter.sensing.masks import Mask
from sorter.sensing.photos import opened
from sorter.sensing.tables import gathering, refuse

CLEAR_MAJORITY = 2 / 3  # of a tile's pixels
MAX_SET_TILES = 200_000
MAX_SET_PIXELS = 1_000_000_000  # the tiles stay in memory


def tiled(data: DataSet, tile_px: int) -> DataSet:
    """A tile's label is its mask's, or else its picture's. It keeps the picture's group."""
    _check(data, tile_px)
    names, tiles, labels = list[list[str]](), list[Pixels](), list[str]()
    unclear, mistakes = 0, list[str]()
    for row in range(len(data)):
        picture, classes = data.photo(row), list[str | None]()
        own, columns = cut_tiles(picture, tile_px), tile_grid(*_size(picture), tile_px)[1]
        with gathering(mistakes):
            if data.masks and (mask := data.masks[row]):
                parts = cut_tiles(mask.numbers(picture.shape[:2]), tile_px)
                classes = [_majority(part, mask) for part in parts]
            elif data.labels:
                classes = [str(data.labels[row])] * len(own)
        kept = {place: name for place, name in enumerate(classes) if name}
        names.append([f"r{place // columns + 1}c{place % columns + 1}" for place in kept])
        tiles += [np.ascontiguousarray(own[place]) for place in kept]
        labels += kept.values()
        unclear += len(own) - len(kept)
    refuse(mistakes)
    if not tiles:
        allowed = "no tile has a clear majority in its mask; take smaller ones"
        raise BadInputError(mistake(data.name, "--tile-px", tile_px, allowed))
    told = f"{len(tiles)} tiles of {tile_px} px from {len(data)} pictures"
    told += f"; {unclear} more left out, with no class on {CLEAR_MAJORITY:.0%} of them" * bool(
        unclear
    )
    empty = [name for name, own in zip(data.ids, names, strict=True) if not own]
    data = data.noting(told, *left_out("as none of their tiles has a clear majority", empty))
    return replace(data.only("photo").in_parts(names), photos=tiles, labels=labels, tile_px=tile_px)


def _majority(numbers: Pixels, mask: Mask) -> str | None:
    counts, areas = np.bincount(numbers.ravel()), dict[str | None, int]()
    for number in np.flatnonzero(counts).tolist():  # two numbers may share a name
        name = mask.names.get(number)
        areas[name] = areas.get(name, 0) + counts[number]
    return next((n for n, area in areas.items() if area >= CLEAR_MAJORITY * numbers.size), None)


def _check(data: DataSet, tile_px: int) -> None:
    if data.photos is None or not (data.classes or data.masks) or data.process:
        allowed = "tiles are cut from photos and labelled with classes, with no process inputs"
        raise BadInputError(mistake(data.name, "--tile-px", tile_px, allowed))
    sizes = [_size(photo) for photo in data.photos]
    tiles = sum(math.prod(tile_grid(*size, tile_px)) for size in sizes)
    if tiles > MAX_SET_TILES or sum(map(math.prod, sizes)) > MAX_SET_PIXELS:
        allowed = (
            f"gives {tiles:,} tiles: at most {MAX_SET_TILES:,}, of {MAX_SET_PIXELS:,} pixels in all"
        )
        raise BadInputError(mistake(data.name, "--tile-px", tile_px, allowed))


def _size(photo: Path | Pixels) -> tuple[int, int]:
    if not isinstance(photo, Path):
        return photo.shape[0], photo.shape[1]
    with opened(photo) as image:
        return image.height, image.width
