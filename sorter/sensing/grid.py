"""The coarse grid of samples on which items are found and measured."""

import math

import numpy as np

from sorter.sensing.arrays import Pixels
from sorter.sensing.view import BAYER_CELLS, View

SAMPLES_ALONG_SMALLEST = 48


def grid_step(view: View) -> int:
    """An even step keeps every sample on the same colour of a Bayer cell."""
    return 2 * max(round(view.min_length_mm / view.mm_per_px / SAMPLES_ALONG_SMALLEST / 2), 1)


def grid_shape(view: View, step: int) -> tuple[int, int]:
    return math.ceil((view.height_px & ~1) / step), math.ceil((view.width_px & ~1) / step)


def in_lanes(view: View, step: int) -> Pixels:
    """The mask of a whole frame's samples that lie in any lane."""
    mask = np.zeros(grid_shape(view, step), np.uint8)
    for low, high in map(view.strip_px, view.lanes):
        (mask if view.sideways else mask.T)[math.ceil(low / step) : math.ceil(high / step)] = 255
    return mask


def sampled(raw: Pixels, view: View, step: int) -> Pixels:
    """Red, green and blue at every `step`, of a part of a frame that starts on a Bayer cell."""
    raw = raw[: raw.shape[0] & ~1, : raw.shape[1] & ~1]
    if view.pixel_format == "RGB8":
        return raw[::step, ::step].copy()
    red, blue = BAYER_CELLS.get(view.pixel_format, ((0, 0), (0, 0)))
    cells = red, (red[0], blue[1]), blue
    samples = np.empty((*raw[::step, ::step].shape, 3), np.uint8)
    for channel, (row, column) in enumerate(cells):
        samples[..., channel] = raw[row::step, column::step]
    return samples
