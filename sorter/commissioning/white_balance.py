"""Finds the gains that make a white or grey card neutral."""

from pathlib import Path

import cv2
import numpy as np
from msgspec.structs import replace

from sorter.commissioning import preview
from sorter.commissioning.camera_site import CameraSite, Outcome
from sorter.commissioning.frames import SATURATED
from sorter.commissioning.sightings import sightings
from sorter.core.errors import BadInputError
from sorter.devices.device import DeviceError
from sorter.sensing.arrays import Pixels
from sorter.sensing.crops import Shape, shapes_in

SMALLEST_CARD = 0.25  # of the smallest item's square
MOST_SATURATED = 0.02
DARKEST = 50
MOST_CAST = 2.5  # of one colour over another; more is a coloured thing, or no white lamp
MOST_MOTTLE = 0.25  # in red or blue over green, among the middle 80% of the card


def white_balance(eye: CameraSite, seconds: float, out: Path) -> Outcome:
    view = eye.view
    if view.pixel_format == "Mono8":
        raise BadInputError(f"{eye.site.path}: {eye.spec.name!r} is a grey camera")

    def cards(frame: Pixels) -> list[Shape]:
        least = SMALLEST_CARD * (view.min_length_mm / view.mm_per_px) ** 2
        shapes = [shape for lane in view.lanes for shape in shapes_in(frame, view, lane)]
        return [shape for shape in shapes if _area_px(shape) >= least]

    best = 0.0  # a card that rides past is judged where most of it shows
    for frame, shapes in sightings(eye, seconds, cards, "no card"):
        if (area := _area_px(largest := max(shapes, key=_area_px))) > best:
            best, shown, card = area, frame.copy(), largest
    marks = [(card.outline_px, ["card"])]
    # Without its rim, where it mixes with the belt or its own shadow.
    depth = cv2.distanceTransform(np.pad(card.mask, 1), cv2.DIST_C, 3)[1:-1, 1:-1]
    pixels = card.samples[depth > depth.max() / 4]
    rgb = pixels.mean(axis=0)
    if refusal := _refusal(pixels):
        preview.save(out, preview.marked(preview.developed(shown, view), view, marks))
        raise DeviceError(refusal[0], f"{refusal[1]}; see {out}")
    gains = [round(float(rgb[1] / level), 3) for level in rgb]
    view = replace(view, white_balance=tuple(gains))
    preview.save(out, preview.marked(preview.developed(shown, view), view, marks))
    levels = [round(level) for level in rgb]
    return Outcome(
        {"card_rgb": levels, "white_balance": gains},
        [f"the card's red, green and blue are {levels}"],
        {eye.key("white_balance"): gains},
        "check `sorter commission exposure`, since a gain can saturate" * (max(gains) > 1.1),
    )


def _area_px(shape: Shape) -> float:
    return cv2.contourArea(shape.outline_px)


def _refusal(pixels: Pixels) -> tuple[str, str] | None:
    rgb = pixels.mean(axis=0)
    if (share := np.mean(pixels.max(axis=1) >= SATURATED)) > MOST_SATURATED:
        return f"{share:.0%} of the card is saturated", "use a grey card, or a darker one"
    if rgb.max() < DARKEST:
        return f"the card is too dark, at {rgb.max():.0f} of 255", "use a lighter one"
    tints = pixels[:, ::2] / np.maximum(pixels[:, 1:2], 1)
    # Noise is no mottle, so neighbours are pooled first.
    pooled = cv2.blur(tints, (1, 9))
    low, middle, high = np.quantile(pooled, (0.1, 0.5, 0.9), axis=0)
    if rgb.max() > MOST_CAST * rgb.min() or np.any(high - low > MOST_MOTTLE * middle):
        levels = [round(level) for level in rgb]
        return f"what lies in view, at {levels}, is no plain grey", "show it only a grey card"
    return None
