"""Finds an item on a coarse copy of the raw frame, then develops only its own pixels."""

import colorsys
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from sorter.core.matching import pick_object
from sorter.core.readings import Colour
from sorter.core.reasons import Reason
from sorter.core.units import Mm
from sorter.sensing.arrays import Pixels
from sorter.sensing.scaling import fit_photo
from sorter.sensing.view import BAYER_CELLS, Box, View

SAMPLES_ALONG_SMALLEST = 48
SMALLEST_OBJECT = 0.04  # of the smallest item's square; less is dirt
DEMOSAIC = {
    "BayerRG8": cv2.COLOR_BayerRGGB2RGB,
    "BayerGR8": cv2.COLOR_BayerGRBG2RGB,
    "BayerGB8": cv2.COLOR_BayerGBRG2RGB,
    "BayerBG8": cv2.COLOR_BayerBGGR2RGB,
    "Mono8": cv2.COLOR_GRAY2RGB,
}


class Found(NamedTuple):
    box_px: Box
    edges_mm: tuple[Mm, Mm]
    across_mm: Mm
    measures: dict[str, float]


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
    # An even step keeps every sample on the same colour of a Bayer cell.
    step = 2 * max(round(view.min_length_mm / view.mm_per_px / SAMPLES_ALONG_SMALLEST / 2), 1)
    centre, length = expected or (0.0, max(view.shape) * view.mm_per_px)
    reach, half_lane = lengths * length, view.lane_width_mm / 2
    area = view.clip(view.box(lane, (centre - reach, centre + reach), (-half_lane, half_lane)))
    # On one grid for the whole frame, so the same item gives the same crop wherever it was sought.
    left, top = -(-area[0] // step) * step, -(-area[1] // step) * step
    right, bottom = area[2] & ~1, area[3] & ~1
    if right <= left or bottom <= top:
        return Reason.DOUBTFUL_MATCH
    coarse = _coarse(frame[top:bottom, left:right], view, step)
    # Outer outlines only: a part that the belt's colour cuts off inside an item is no object.
    outlines, _ = cv2.findContours(
        _not_belt(coarse, view), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    cell_mm2 = (step * view.mm_per_px) ** 2
    least = SMALLEST_OBJECT * view.min_length_mm**2 / cell_mm2
    objects = {}
    for outline in outlines:
        if cv2.contourArea(outline) >= least:
            x, y, w, h = cv2.boundingRect(outline)
            x, y = left + x * step, top + y * step
            objects[x, y, x + (w - 1) * step + 2, y + (h - 1) * step + 2] = outline
    boxes = [box for box in objects if not _enclosed(box, objects)]
    places = [view.place(lane, box) for box in boxes]
    picked = pick_object([along for along, _ in places], centre, length)
    if isinstance(picked, Reason):
        return picked
    box, (along, across) = boxes[picked], places[picked]
    if max(abs(edge - centre) for edge in along) > reach - 2 * step * view.mm_per_px:
        return find_item(frame, view, lane, expected, 2 * lengths)  # or a part would pass for it
    mask = cv2.fillPoly(np.zeros(coarse.shape[:2], np.uint8), [objects[box]], (255,))
    mean = cv2.mean(coarse, mask)
    hue, saturation, brightness = colorsys.rgb_to_hsv(*(channel / 255 for channel in mean[:3]))
    measures = {
        "length_mm": along[1] - along[0],
        "width_mm": across[1] - across[0],
        "area_mm2": cv2.countNonZero(mask) * cell_mm2,
        "hue_deg": 360 * hue,
        "saturation": saturation,
        "brightness": brightness,
    }
    return Found(box, along, sum(across) / 2, measures)


def develop(frame: Pixels, view: View, box: Box, size_px: int) -> Pixels:
    """The RGB picture of a box that `find_item` gave, at a model's size."""
    raw = frame[box[1] : box[3], box[0] : box[2]]
    code = DEMOSAIC.get(view.pixel_format)
    return fit_photo(raw if code is None else cv2.cvtColor(raw, code), size_px)


def _coarse(raw: Pixels, view: View, step: int) -> Pixels:
    if view.pixel_format == "RGB8":
        return np.ascontiguousarray(raw[::step, ::step])
    red, blue = BAYER_CELLS.get(view.pixel_format, ((0, 0), (0, 0)))
    cells = red, (red[0], blue[1]), blue
    coarse = np.empty((*raw[::step, ::step].shape, 3), np.uint8)
    for channel, (row, column) in enumerate(cells):
        coarse[..., channel] = raw[row::step, column::step]
    return coarse


def _not_belt(coarse: Pixels, view: View) -> Pixels:
    belt = view.belt_rgb
    if view.pixel_format == "Mono8":
        belt = (round(0.299 * belt[0] + 0.587 * belt[1] + 0.114 * belt[2]),) * 3
    low = np.array([level - view.contrast for level in belt], np.float64)
    return cv2.bitwise_not(cv2.inRange(coarse, low, low + 2 * view.contrast))


def _enclosed(box: Box, boxes: Iterable[Box]) -> bool:
    return any(
        other != box
        and other[0] <= box[0] and other[1] <= box[1] and other[2] >= box[2] and other[3] >= box[3]
        for other in boxes
    )  # fmt: skip
