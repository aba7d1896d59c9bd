"""The empty belt as one camera sees it: how it is kept, and what stands out from it."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from PIL import Image, PngImagePlugin

from sorter.core.errors import UNDECODABLE, BadInputError
from sorter.sensing.arrays import Pixels
from sorter.sensing.grid import grid_shape, grid_step
from sorter.sensing.opencv import cv2
from sorter.sensing.photos import read_photo
from sorter.sensing.view import Setting, View

FORMAT = 1
NOTE = "sorter-background"
QUARTERS = 4  # a spread is kept in quarters of a level
SPREADS = 2.5  # a sample further than this from the belt's usual level is odd
DRIFT = 0.08  # of that level; a lamp may dim by so much before the belt is an object
# Noise makes a lone sample odd. An item makes many, though its speckle may pass for belt.
VOTERS, VOTES = (5, 5), 6
GROW, SHRINK = np.ones((5, 5), np.uint8), np.ones((7, 7), np.uint8)
REACH = 7  # samples over which the votes, GROW and SHRINK together carry
RETAKE = "take it again with `sorter commission background`"


class Background(NamedTuple):
    step: int  # pixels between samples
    level: Pixels  # the median of each sample's red, green and blue
    spread: Pixels  # their standard deviations, in QUARTERS


class Limits(NamedTuple):
    """Between which a sample is belt."""

    step: int
    low: Pixels
    high: Pixels


class _Note(msgspec.Struct):
    format: int
    step: Annotated[int, msgspec.Meta(ge=2, multiple_of=2)] = 2
    settings: dict[str, Setting] = {}


def learn(samples: Sequence[Pixels], step: int) -> Background:
    """By medians, so that whatever passes in a few of the frames leaves no trace."""
    level = np.median(samples, axis=0).round().astype(np.uint8)
    deviation = np.median([cv2.absdiff(each, level) for each in samples], axis=0)
    # Pooled with its neighbours', since a few dozen frames give one sample's only roughly.
    spread = cv2.blur(1.4826 * QUARTERS * deviation, VOTERS)
    return Background(step, level, spread.round().clip(0, 255).astype(np.uint8))


def limits(background: Background, contrast: int) -> Limits:
    step, level, spread = background
    allowed = np.maximum(cv2.convertScaleAbs(spread, alpha=SPREADS / QUARTERS), contrast)
    allowed = np.maximum(allowed, cv2.convertScaleAbs(level, alpha=DRIFT))
    return Limits(step, cv2.subtract(level, allowed), cv2.add(level, allowed))


def stands_out(samples: Pixels, belt: Limits, left: int = 0, top: int = 0) -> Pixels:
    """The mask of what is not belt, for samples that start at this pixel."""
    row, column = top // belt.step, left // belt.step
    part = np.s_[row : row + samples.shape[0], column : column + samples.shape[1]]
    odd = cv2.inRange(samples, belt.low[part], belt.high[part]) + np.uint8(1)  # 255 becomes 0
    votes = cv2.boxFilter(odd, -1, VOTERS, normalize=False)
    _, mask = cv2.threshold(votes, VOTES - 1, 255, cv2.THRESH_BINARY)
    # Closes cracks, and takes back the one sample by which the vote widens a solid item.
    return cv2.erode(cv2.dilate(mask, GROW), SHRINK)


def write_background(path: Path, background: Background, view: View) -> None:
    """A PNG: the belt above, its spread below."""
    note = PngImagePlugin.PngInfo()
    text = msgspec.json.encode(_Note(FORMAT, background.step, dict(view.settings)))
    note.add_text(NOTE, text.decode())
    Image.fromarray(np.vstack(background[1:])).save(path, "PNG", pnginfo=note)


@functools.lru_cache(maxsize=64)
def limits_of(view: View) -> Limits:
    """Reads the view's background, once. Refuses one that was taken with other settings."""
    path = Path(view.background)
    try:
        picture = read_photo(path)
    except BadInputError as error:
        raise BadInputError(f"{error}; {RETAKE}") from None
    try:
        with Image.open(path) as image:
            note = msgspec.json.decode(image.info.get(NOTE, ""), type=_Note)
    except UNDECODABLE:
        raise BadInputError(f"{path}: not a background as sorter wrote it; {RETAKE}") from None
    if why := _stale(note, picture.shape, view):
        raise BadInputError(f"{path}: {why}; {RETAKE}")
    return limits(Background(note.step, *np.vsplit(picture, 2)), view.contrast)


def background_step(view: View) -> int:
    """Fine enough to find a ruler by, while `mm_per_px` is still a guess."""
    return min(grid_step(view), max(min(view.width_px, view.height_px) // 128 * 2, 2))


def _stale(note: _Note, shape: tuple[int, ...], view: View) -> str | None:
    if note.format != FORMAT:
        return f"it has format {note.format}, and this version of sorter reads format {FORMAT}"
    if changed := [
        f"{key} = {note.settings.get(key, 'unset')} (now {now})"
        for key, now in view.settings
        if note.settings.get(key) != now
    ]:
        return "it was taken with " + ", ".join(changed)
    rows, columns = grid_shape(view, note.step)
    if shape[:2] != (2 * rows, columns):
        return f"its size does not fit a frame of {view.width_px} x {view.height_px} pixels"
    if not 0.5 <= note.step / background_step(view) <= 1.5:
        return "it was taken for another mm_per_px or items.min_length_mm"
    return None
