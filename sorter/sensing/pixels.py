"""Converts frames from and to the formats of `sorter.core.formats`."""

import numpy as np

from sorter.core.formats import FORMATS, group_px
from sorter.sensing.arrays import Pixels
from sorter.sensing.opencv import cv2


def counts(raw: Pixels, name: str) -> Pixels:
    """One number for each pixel, at the format's full depth."""
    _, bits, packing = FORMATS[name]
    if not packing:
        return raw
    if (bits, packing) == (10, "p"):
        b = raw.reshape(len(raw), -1, 5).astype(np.uint16)
        pixels = [(b[..., n] >> 2 * n | b[..., n + 1] << 8 - 2 * n) & 1023 for n in range(4)]
        return np.stack(pixels, -1).reshape(len(raw), -1)
    first, middle, last = _planes(raw)
    if packing == "p":  # as the low and the high byte of each pixel; the odd ones 4 bits too high
        halves = first, middle & 15, middle, last
        both: Pixels = cv2.merge(halves).reshape(len(raw), -1).view(np.uint16)
        both[:, 1::2] >>= 4
        return both
    low = 16 - bits  # its own byte holds a pixel's high bits, and the middle one the rest
    halves = middle * (1 << low), first, (middle & 0xF0) * (1 << low - 4), last
    both = cv2.merge(halves).reshape(len(raw), -1).view(np.uint16)
    both >>= low
    return both


def packed(values: Pixels, name: str) -> Pixels:
    """The inverse of `counts`."""
    _, bits, packing = FORMATS[name]
    if not packing:
        return values.astype(np.uint8 if bits == 8 else np.uint16, copy=False)
    p: list[Pixels] = [
        values[:, n :: group_px(name)].astype(np.uint16) for n in range(group_px(name))
    ]
    if packing == "Packed":
        rest = (1 << bits - 8) - 1
        parts = [p[0] >> bits - 8, p[0] & rest | (p[1] & rest) << 4, p[1] >> bits - 8]
    elif bits == 12:
        parts = [p[0], p[0] >> 8 | p[1] << 4, p[1] >> 4]
    else:
        parts = [p[0], *(p[n] >> 8 - 2 * n | p[n + 1] << 2 + 2 * n for n in range(3)), p[3] >> 2]
    return np.stack(parts, -1).astype(np.uint8).reshape(len(values), -1)


def eight_bit(raw: Pixels, name: str) -> Pixels:
    """A frame in its format's `plain` form. An 8-bit one is not copied."""
    if name == "BGR8":
        return cv2.cvtColor(raw, cv2.COLOR_BGR2RGB)
    _, bits, packing = FORMATS[name]
    if bits == 8:
        return raw
    if group_px(name) != 2:
        return cv2.convertScaleAbs(counts(raw, name), alpha=2.0 ** (8 - bits))
    first, middle, last = _planes(raw)  # the last is the odd pixel's high byte as it is
    even = first >> 4 | middle * 16 if packing == "p" else first
    return cv2.merge((even, last)).reshape(len(raw), -1)


def from_eight_bit(plain: Pixels, name: str) -> Pixels:
    """The inverse of `eight_bit`."""
    if name == "BGR8":
        return cv2.cvtColor(plain, cv2.COLOR_RGB2BGR)
    if (bits := FORMATS[name].bits) == 8:
        return plain
    return packed(plain.astype(np.uint16) << bits - 8, name)


def _planes(raw: Pixels) -> list[Pixels]:
    return [*cv2.split(raw.reshape(len(raw), -1, 3))]
