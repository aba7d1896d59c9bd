"""Finds an item on a coarse copy of the raw frame, then develops only its own pixels."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sorter.core.matching import pick_object
from sorter.core.readings import Colour
from sorter.core.reasons import Reason
from sorter.core.units import Mm
from sorter.sensing.arrays import Pixels
from sorter.sensing.background import REACH, limits_of, stands_out
from sorter.sensing.colours import balanced, colour_measures
from sorter.sensing.grid import grid_step, sampled
from sorter.sensing.opencv import cv2
from sorter.sensing.scaling import fit_photo
from sorter.sensing.view import Box, View

SMALLEST_OBJECT = 0.04  # of the smallest item's square; less is dirt
BLUR_PX, BLOCK = 11, 11  # of the threshold: its Gaussian, and the samples that it is local to
DEMOSAIC = {
    "BayerRG8": "COLOR_BayerRGGB2RGB",
    "BayerGR8": "COLOR_BayerGRBG2RGB",
    "BayerGB8": "COLOR_BayerGBRG2RGB",
    "BayerBG8": "COLOR_BayerBGGR2RGB",
    "Mono8": "COLOR_GRAY2RGB",
}


class Found(NamedTuple):
    box_px: Box
    edges_mm: tuple[Mm, Mm]
    across_mm: Mm
    measures: dict[str, float]


class Shape(NamedTuple):
    """Something that is not belt."""

    box_px: Box
    step: int
    samples: Pixels  # those of its box
    outline: Pixels  # among those samples

    @property
    def outline_px(self) -> Pixels:
        return np.asarray(self.outline * self.step + self.box_px[:2], np.int32)

    @property
    def mask(self) -> Pixels:
        return cv2.fillPoly(np.zeros(self.samples.shape[:2], np.uint8), [self.outline], (255,))


def find_item(
    frame: Pixels,
    view: View,
    lane: int,
    expected: tuple[Mm, Mm] | None,
    lengths: float = 0.8,
    *,
    colours: tuple[Colour, ...] = (),
) -> Found | Reason:
    """The object that lies at `expected` (centre, length), or the lane's only one.

    It is sought within `lengths` of its length each way, which is quicker than the whole lane.
    """
    centre, length = expected or (0.0, max(view.shape) * view.mm_per_px)
    reach = lengths * length
    shapes = shapes_in(frame, view, lane, (centre - reach, centre + reach))
    places = [view.place(lane, shape.box_px)[0] for shape in shapes]
    picked = pick_object(places, centre, length)
    if isinstance(picked, Reason):
        return picked
    rim_mm = (2 + _reach(view, shapes[picked].step)) * shapes[picked].step * view.mm_per_px
    if max(abs(edge - centre) for edge in places[picked]) > reach - rim_mm:
        # Or a part would pass for it.
        return find_item(frame, view, lane, expected, 2 * lengths, colours=colours)
    return measured(shapes[picked], view, lane, colours)


def shapes_in(
    frame: Pixels, view: View, lane: int, along: tuple[Mm, Mm] | None = None
) -> list[Shape]:
    """All that lies in a stretch of a lane, or in the whole of it."""
    belt = limits_of(view) if view.background else None
    step = belt.step if belt else grid_step(view)
    (low, high), far = view.strip_px(lane), max(view.shape) * view.mm_per_px
    half_lane = (high - low) / 2 * view.mm_per_px
    area = view.clip(view.box(lane, along or (-far, far), (-half_lane, half_lane)))
    # On one grid for the whole frame, so the same item gives the same crop wherever it was sought.
    left, top = -(-area[0] // step) * step, -(-area[1] // step) * step
    right, bottom = area[2] & ~1, area[3] & ~1
    if right <= left or bottom <= top:
        return []
    samples = sampled(frame[top:bottom, left:right], view, step)
    if view.by_threshold:
        mask = _lighter(samples, step, view.contrast)
    else:
        mask = stands_out(samples, belt, left, top) if belt else _not_belt(samples, view)
    # Outer outlines only: a part that the belt's colour cuts off inside an item is no object.
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if view.by_threshold:  # or a dark blemish at the rim would be left out
        outlines = [cv2.convexHull(outline) for outline in outlines]
    least = SMALLEST_OBJECT * (view.min_length_mm / view.mm_per_px / step) ** 2
    shapes = {}
    for outline in outlines:
        if cv2.contourArea(outline) >= least:
            column, row, w, h = cv2.boundingRect(outline)
            x, y = left + column * step, top + row * step
            box = x, y, x + (w - 1) * step + 2, y + (h - 1) * step + 2
            own = samples[row : row + h, column : column + w]
            shapes[box] = Shape(box, step, own, outline - np.array((column, row), np.int32))
    return [shape for box, shape in shapes.items() if not _enclosed(box, shapes)]


def measured(shape: Shape, view: View, lane: int, colours: tuple[Colour, ...] = ()) -> Found:
    along, across = view.place(lane, shape.box_px)
    mask, cell_mm = shape.mask, shape.step * view.mm_per_px
    wide, long = mask.shape if view.sideways else mask.shape[::-1]
    measures = {
        "length_mm": long * cell_mm,
        "width_mm": wide * cell_mm,
        "area_mm2": cv2.countNonZero(mask) * cell_mm**2,
        **colour_measures(balanced(shape.samples, view.white_balance), mask, colours),
    }
    return Found(shape.box_px, along, sum(across) / 2, measures)


def develop(frame: Pixels, view: View, box: Box, size_px: int) -> Pixels:
    """The RGB picture of a box that `find_item` gave, at a model's size; for 0, at its own."""
    rgb = demosaiced(frame[box[1] : box[3], box[0] : box[2]], view)
    return balanced(fit_photo(rgb, size_px) if size_px else rgb, view.white_balance)


def demosaiced(raw: Pixels, view: View) -> Pixels:
    code = DEMOSAIC.get(view.pixel_format)
    return raw if code is None else cv2.cvtColor(raw, getattr(cv2, code))


def _not_belt(samples: Pixels, view: View) -> Pixels:
    belt = view.belt_rgb
    if view.pixel_format == "Mono8":
        belt = (round(0.299 * belt[0] + 0.587 * belt[1] + 0.114 * belt[2]),) * 3
    low = np.array([level - view.contrast for level in belt], np.float64)
    return cv2.bitwise_not(cv2.inRange(samples, low, low + 2 * view.contrast))


def _lighter(samples: Pixels, step: int, contrast: int) -> Pixels:
    side = _blur_side(step)
    grey = cv2.GaussianBlur(cv2.cvtColor(samples, cv2.COLOR_RGB2GRAY), (side, side), 0)
    # Just inside an edge, a sample is above the local mean by about a third of the edge's step.
    method, margin = cv2.ADAPTIVE_THRESH_MEAN_C, -(-contrast // 4)
    return cv2.adaptiveThreshold(grey, 255, method, cv2.THRESH_BINARY, BLOCK, -margin)


def _blur_side(step: int) -> int:
    return max(BLUR_PX // step | 1, 3)


def _reach(view: View, step: int) -> int:
    """Samples over which an outline depends on what lies around it."""
    if view.by_threshold:
        return BLOCK // 2 + _blur_side(step) // 2
    return REACH * bool(view.background)


def _enclosed(box: Box, boxes: Iterable[Box]) -> bool:
    return any(
        other != box
        and other[0] <= box[0] and other[1] <= box[1] and other[2] >= box[2] and other[3] >= box[3]
        for other in boxes
    )  # fmt: skip
