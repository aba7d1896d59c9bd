"""Runs a model on the tiles of a data set's pictures, or on the pixels of its cubes."""

from collections.abc import Iterator

import numpy as np

from sorter.core.errors import BadInputError
from sorter.core.outputs import Output
from sorter.inference.maps import Maps
from sorter.inference.model import Model
from sorter.inference.parts import judge_pixels, judge_tiles
from sorter.inference.predictions import judging
from sorter.sensing.cubes import Scanned
from sorter.sensing.datasets import DataSet


def check_parts(model: Model, tile_px: int | None, pixels: bool) -> None:
    card = model.card
    for asked, option, sensor in (
        (tile_px, "--tile-px", "photo"),
        (pixels, "--pixels", "spectrum"),
    ):
        if asked and (not card.classes or card.inputs != (sensor,) or card.process):
            raise BadInputError(
                f"{model.path}: {option} needs a model of classes, from a {sensor} alone"
            )


def judge_pictures(
    model: Model, data: DataSet, tile_px: int, maps: Maps | None
) -> Iterator[Output]:
    for row, name in enumerate(data.ids):
        picture = data.photo(row)
        with judging(model, name):
            output = judge_tiles(model, picture, tile_px)
        if maps:
            maps.write(name, picture, output)
        yield output


def judge_cubes(model: Model, data: DataSet) -> Iterator[Output]:
    if data.cubes is None:
        raise BadInputError(f"{data.name}: --pixels needs ENVI cubes")
    for name, scanned in zip(data.ids, map(Scanned, data.cubes), strict=True):
        with judging(model, name):
            yield judge_pixels(model, scanned.wavelengths_nm.astype(np.float32), scanned.pixels())
