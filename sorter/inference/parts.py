"""Classifies the parts of one item, a picture's tiles or a scan's pixels, and counts them."""

from collections.abc import Callable, Iterable

import numpy as np

from sorter.core.outputs import Output
from sorter.inference.batches import TILES_AT_ONCE
from sorter.inference.model import Feed, Model, ModelFailedError
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.scaling import fit_photo, resample

MAX_TILES = 16_384
MOST_UNKNOWN_PERCENT = 50.0


def judge_pixels(model: Model, wavelengths_nm: Floats, spectra: Floats) -> Output:
    return _counted(model, [{"spectrum": resample(wavelengths_nm, spectra, model.wavelengths_nm)}])


def judge_tiles(
    model: Model, photo: Pixels, tile_px: int, beat: Callable[[], None] = lambda: None
) -> Output:
    """`beat` is called between batches, as a large picture can take many seconds."""
    rows, columns = tile_grid(photo.shape[0], photo.shape[1], tile_px)
    if rows * columns > MAX_TILES:
        raise ModelFailedError(f"{rows} x {columns} tiles of {tile_px} px; at most {MAX_TILES}")
    tiles = cut_tiles(photo, tile_px)

    def batch(first: int) -> Feed:
        beat()
        own = tiles[first : first + TILES_AT_ONCE]
        return {"photo": np.stack([fit_photo(tile, model.card.photo_px or 0) for tile in own])}

    return _counted(model, map(batch, range(0, len(tiles), TILES_AT_ONCE)), columns)


def tile_grid(height_px: int, width_px: int, tile_px: int) -> tuple[int, int]:
    return max(round(height_px / tile_px), 1), max(round(width_px / tile_px), 1)


def cut_tiles(picture: Pixels, tile_px: int) -> list[Pixels]:
    """Row by row. They stretch a little to cover the picture once, so each counts the same."""
    rows, columns = tile_grid(picture.shape[0], picture.shape[1], tile_px)
    strips = np.array_split(picture, rows)
    return [tile for strip in strips for tile in np.array_split(strip, columns, axis=1)]


def _counted(model: Model, feeds: Iterable[Feed], columns: int = 0) -> Output:
    """An unfamiliar part still counts for its likeliest class, so that doubt hides no defect."""
    answers = [model.answers(feed) for feed in feeds]
    best = np.concatenate([probabilities for probabilities, _ in answers]).argmax(axis=1)
    unknown = 100 * float(np.concatenate([flags for _, flags in answers]).mean())
    classes = model.card.classes or []
    shares = np.bincount(best, minlength=len(classes)) / len(best)
    return Output(
        classes[shares.argmax()],
        float(shares.max()),
        unknown=unknown > MOST_UNKNOWN_PERCENT,
        shares=dict(zip(classes, (100 * shares).round(3).tolist(), strict=True)),
        unknown_percent=round(unknown, 3),
        map=tuple(map(tuple, best.reshape(-1, columns).tolist())) if columns else (),
    )
