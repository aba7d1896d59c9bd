"""Pictures of what a camera sees, and of what is made of it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from sorter.sensing.arrays import Pixels
from sorter.sensing.colours import balanced
from sorter.sensing.crops import demosaiced
from sorter.sensing.view import View

LANE, OUTLINE, TEXT = (255, 220, 0), (255, 0, 255), (255, 255, 255)
Marked = tuple[Pixels, Sequence[str]]  # an outline in pixels, and its caption


def developed(frame: Pixels, view: View) -> Pixels:
    return balanced(demosaiced(frame, view), view.white_balance).copy()


def marked(rgb: Pixels, view: View, marks: Iterable[Marked]) -> Pixels:
    """With the lanes and the outlines drawn on it."""
    size = max(max(rgb.shape) / 1400, 0.4)
    pen, along = max(round(1.5 * size), 1), view.sizes_px()[0]
    for lane in view.lanes:
        low, high = map(round, view.strip_px(lane))
        box = (0, low, along - 1, high - 1) if view.sideways else (low, 0, high - 1, along - 1)
        cv2.rectangle(rgb, box[:2], box[2:], LANE, pen)
        _caption(rgb, box[0], box[1], [f"lane {lane + 1}"], size, LANE)
    for outline, lines in marks:
        cv2.polylines(rgb, [outline.astype(np.int32)], True, OUTLINE, pen)
        left, top, width, _ = cv2.boundingRect(outline.astype(np.int32))
        _caption(rgb, left + width, top, lines, size, TEXT)
    return rgb


def save(path: Path, rgb: Pixels) -> None:
    Image.fromarray(rgb).save(path, "PNG", compress_level=1)


def _caption(
    rgb: Pixels, left: int, top: int, lines: Sequence[str], size: float, colour: tuple[int, ...]
) -> None:
    """On a dark ground, and within the picture."""
    font, pitch, pen = (cv2.FONT_HERSHEY_SIMPLEX, 0.8 * size), round(32 * size), round(size + 0.3)
    width = max((cv2.getTextSize(line, *font, pen)[0][0] for line in lines), default=0) + pitch // 2
    left = max(min(left + pitch // 4, rgb.shape[1] - width), 0)
    top = max(min(top + pitch // 4, rgb.shape[0] - pitch * len(lines)), 0)
    rgb[top : top + pitch * len(lines), left : left + width] //= 3
    for row, line in enumerate(lines, 1):
        corner = left + pitch // 4, top + row * pitch - pitch // 4
        cv2.putText(rgb, line, corner, *font, colour, pen, cv2.LINE_AA)
