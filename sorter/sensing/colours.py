"""White balance, and what an item's colours measure."""

import colorsys
import functools

import numpy as np

from sorter.core.readings import Colour
from sorter.sensing.arrays import Pixels
from sorter.sensing.opencv import cv2

ROUNDING = 1e-4  # so that a pixel on the end of a range is in it, in single precision too


def balanced(rgb: Pixels, gains: tuple[float, ...]) -> Pixels:
    return cv2.LUT(rgb, _table(gains)) if gains else rgb


def colour_measures(rgb: Pixels, mask: Pixels, colours: tuple[Colour, ...]) -> dict[str, float]:
    """Of the pixels under the mask."""
    mean = cv2.mean(rgb, mask)
    hue, saturation, brightness = colorsys.rgb_to_hsv(*(channel / 255 for channel in mean[:3]))
    measures = {"hue_deg": 360 * hue, "saturation": saturation, "brightness": brightness}
    if colours:
        hsv = cv2.cvtColor(rgb * np.float32(1 / 255), cv2.COLOR_RGB2HSV)
        for colour in colours:
            within = cv2.countNonZero(cv2.bitwise_and(_within(hsv, colour), mask))
            measures[colour.measure] = 100 * within / cv2.countNonZero(mask)
    return measures


def _within(hsv: Pixels, colour: Colour) -> Pixels:
    first, last = colour.hue_deg
    if first > last:
        spans = [(first, 360.0), (0.0, last)]
    else:
        spans = [(first, last), (0.0, 0.0)][: 1 + (last == 360)]
    ranges = [np.array([span, colour.saturation, colour.brightness]).T for span in spans]
    masks = [cv2.inRange(hsv, low - ROUNDING, high + ROUNDING) for low, high in ranges]
    return functools.reduce(np.bitwise_or, masks)


@functools.lru_cache(maxsize=64)
def _table(gains: tuple[float, ...]) -> Pixels:
    return np.outer(np.arange(256), gains).round().clip(0, 255).astype(np.uint8)[None]
