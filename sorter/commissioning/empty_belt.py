"""Judges frames of the empty belt: whether it was empty, and how much contrast it needs."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from sorter.sensing.arrays import Pixels
from sorter.sensing.background import QUARTERS, SPREADS, Background, limits, stands_out
from sorter.sensing.crops import SMALLEST_OBJECT
from sorter.sensing.grid import SAMPLES_ALONG_SMALLEST, in_lanes
from sorter.sensing.view import View

LEAST_CONTRAST = 4
MOST_CONTRAST = 60  # a belt that varies by more is not empty, or not steadily lit
ITEM_LIKE = 0.2  # of the smallest item's square; less is a mark on the belt
SHARP = 0.7  # of the contrast; an item's edge is a step, where the belt's shading fades
MARGIN = 1.3  # over the worst mark, for the stretches of belt that were not seen


class Blot(NamedTuple):
    """Something that stood out in a frame."""

    share: float  # of the smallest item's square
    frame: int
    outline: Pixels  # among the samples


class Survey(NamedTuple):
    spread: float  # the usual standard deviation of a sample in the lanes
    contrast: int
    blot: Blot | None = None  # the cause of the refusal, or the mark that raised the contrast
    refusal: str = ""


def survey(
    samples: Sequence[Pixels], background: Background, view: View, given: int | None = None
) -> Survey:
    """Finds the least contrast at which the belt's own marks are no objects, or tries `given`."""
    lanes, spreads = in_lanes(view, background.step), background.spread.max(axis=2) / QUARTERS
    spread = float(np.median(spreads[lanes > 0]))
    contrast = given or max(math.ceil(SPREADS * spread), LEAST_CONTRAST)
    # Capped, since too small a guess at `mm_per_px` would make every item a mere mark.
    side = min(view.min_length_mm / view.mm_per_px / background.step, 1.5 * SAMPLES_ALONG_SMALLEST)
    # Items that follow each other closely would pass for the belt's own spread.
    restless = (SPREADS * spreads > MOST_CONTRAST).astype(np.uint8)
    if blot := next(_blots([restless], lanes, side, ITEM_LIKE), None):
        refusal = "part of the view never kept still: items passed, or the light flickers"
        return Survey(spread, contrast, blot, refusal)
    worst = None
    while True:
        belt = limits(background, contrast)
        masks = [stands_out(each, belt) for each in samples]
        blots = list(_blots(masks, lanes, side, SMALLEST_OBJECT))
        if not blots:
            return Survey(spread, math.ceil(MARGIN * contrast) if worst else contrast, worst)
        for blot in (each for each in blots if each.share >= ITEM_LIKE):
            if _edge(samples[blot.frame], background, blot) >= SHARP * contrast:
                return Survey(spread, contrast, blot, f"an item passed, in frame {blot.frame + 1}")
        worst = max(blots, key=lambda blot: blot.share)
        if given or MARGIN * contrast >= MOST_CONTRAST:
            refusal = f"something in frame {worst.frame + 1} stands out by over {contrast} levels"
            return Survey(spread, contrast, worst, refusal)
        contrast = math.ceil(contrast * 1.15)


def _blots(masks: Sequence[Pixels], lanes: Pixels, side: float, least: float) -> Iterator[Blot]:
    for number, mask in enumerate(masks):
        within = cv2.bitwise_and(mask, lanes)
        for outline in cv2.findContours(within, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            if (share := cv2.contourArea(outline) / side**2) >= least:
                yield Blot(share, number, outline)


def _edge(samples: Pixels, background: Background, blot: Blot) -> float:
    """How much further from the belt's level it is just inside its outline than just outside."""
    apart = cv2.absdiff(samples, background.level).max(axis=2)
    mask = cv2.fillPoly(np.zeros(apart.shape, np.uint8), [blot.outline], (1,))
    rim = np.ones((7, 7), np.uint8)
    inside, outside = mask - cv2.erode(mask, rim), cv2.dilate(mask, rim) - mask
    return float(cv2.mean(apart, inside)[0] - cv2.mean(apart, outside)[0])
