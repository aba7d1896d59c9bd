"""Varies a training photo as the line varies an item: its turn, crop, focus and light."""

import cv2
import numpy as np
from numpy.random import Generator

from sorter.sensing.arrays import Pixels
from sorter.sensing.scaling import fit_photo

_MOST_CROPPED = 0.12  # of each side


def roomy(photo: Pixels, size_px: int) -> Pixels:
    """For `augment`: a little large, so that a crop is seldom enlarged."""
    return fit_photo(photo, size_px * 9 // 8)


def augment(photo: Pixels, size_px: int, rng: Generator, vary_light: bool) -> Pixels:
    side = len(photo)
    cuts = rng.uniform(0, _MOST_CROPPED, 4) * rng.random() * side
    top, bottom, left, right = cuts.astype(int)
    crop = photo[top : side - bottom, left : side - right]
    method = cv2.INTER_AREA if rng.random() < 0.5 else cv2.INTER_LINEAR
    varied = cv2.resize(crop, (size_px, size_px), interpolation=method)
    if rng.random() < 0.25:  # demosaicing softens a picture
        varied = cv2.GaussianBlur(varied, (3, 3), rng.uniform(0.3, 0.8))
    if vary_light:  # a number may be read from the brightness itself
        varied = cv2.convertScaleAbs(varied, alpha=rng.uniform(0.85, 1.15))
    turned = np.rot90(varied, int(rng.integers(4)))
    return turned[::-1] if rng.random() < 0.5 else turned
