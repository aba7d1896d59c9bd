"""Brings a photo or a spectrum to a model's input size. Training and the line both use this."""

import numpy as np

from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.opencv import cv2

_MOST_BRIDGED_BANDS = 8


def fit_photo(rgb: Pixels, size_px: int) -> Pixels:
    """Squeeze a picture to a square."""
    # OpenCV halves far faster than it averages by any other factor. So a large picture is
    # brought to exactly twice the size, and the last halving smooths what interpolation left.
    while min(rgb.shape[:2]) >= 6 * size_px:
        rows, columns = rgb.shape[0] // 2, rgb.shape[1] // 2
        even = rgb[: 2 * rows, : 2 * columns]
        rgb = cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA)
    if size_px < min(rgb.shape[:2]) and 2 * size_px <= max(rgb.shape[:2]) <= 6 * size_px:
        rgb = cv2.resize(rgb, (2 * size_px, 2 * size_px), interpolation=cv2.INTER_LINEAR)
    if rgb.shape[:2] == (size_px, size_px):
        return rgb
    shrinks = min(rgb.shape[:2]) > size_px and max(rgb.shape[:2]) >= 2 * size_px
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(rgb, (size_px, size_px), interpolation=method)


def covers(have_nm: tuple[float, float], need_nm: Floats) -> bool:
    """Whether a range holds these wavelengths, to within half a band at each end."""
    slack = float(need_nm[-1] - need_nm[0]) / (len(need_nm) - 1) / 2
    return bool(have_nm[0] <= need_nm[0] + slack and have_nm[1] >= need_nm[-1] - slack)


def widest_gap(have_nm: Floats, need_nm: Floats) -> tuple[float, float] | None:
    """The neighbouring bands with the most needed ones between them, if that is too many."""
    # Counted in needed bands, so that a gap that both sides have is none.
    below = np.searchsorted(need_nm, have_nm[1:], "left")
    bridged = below - np.searchsorted(need_nm, have_nm[:-1], "right")
    worst = int(bridged.argmax())
    if bridged[worst] <= np.clip(len(need_nm) // 4, 1, _MOST_BRIDGED_BANDS):
        return None
    return float(have_nm[worst]), float(have_nm[worst + 1])


def bridged(rows: Floats) -> Floats:
    """With each dead band read from its neighbours. A row with none alive stays as it is."""
    for row in np.flatnonzero(~np.isfinite(rows).all(axis=1)):
        if (alive := np.flatnonzero(np.isfinite(rows[row]))).size:
            rows[row] = np.interp(np.arange(rows.shape[1]), alive, rows[row, alive])
    return rows


def resample(wavelengths_nm: Floats, values: Floats, onto_nm: Floats) -> Floats:
    """Interpolate a spectrum, or rows of them, whose wavelengths rise, onto others."""
    if values.ndim > 1:
        places = np.interp(onto_nm, wavelengths_nm, np.arange(len(wavelengths_nm)))
        below = np.minimum(places.astype(int), len(wavelengths_nm) - 2)
        share = (places - below).astype(np.float32)
        return np.asarray(values[:, below] * (1 - share) + values[:, below + 1] * share, np.float32)
    resampled: Floats = np.interp(onto_nm, wavelengths_nm, values).astype(np.float32)
    return resampled
