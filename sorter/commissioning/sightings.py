"""Looks at objects that lie under a camera or ride past it: a snapshot, the scale, the lanes."""

import contextlib
import math
import statistics
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import cv2
from msgspec.structs import replace

from sorter.commissioning import preview
from sorter.commissioning.camera_site import CameraSite, Outcome
from sorter.commissioning.frames import frames, levels
from sorter.config.recipe import read_recipe
from sorter.core.errors import BadInputError, mistake
from sorter.devices.device import DeviceError
from sorter.sensing.arrays import Pixels
from sorter.sensing.crops import Shape, measured, shapes_in
from sorter.sensing.grid import SAMPLES_ALONG_SMALLEST
from sorter.sensing.view import View

LINGER_S = 0.7  # after the first sighting, for more of the same
SHORTEST_RULER = 1 / 16  # of the view
AGREEMENT = 0.03
UNSEEN = (
    "see what it finds with `sorter commission snap --mask`, and mend `background` or `belt_rgb`"
)


def sightings(
    eye: CameraSite, seconds: float, wanted: Callable[[Pixels], list[Shape]], what: str
) -> Iterator[tuple[Pixels, list[Shape]]]:
    """Frames that show what is wanted, from the first until a moment after it."""
    end = math.inf
    with contextlib.closing(eye.watch(seconds)) as watched:
        for frame in watched:
            if shapes := wanted(frame):
                end = min(end, time.monotonic() + LINGER_S)
                yield frame, shapes
            if time.monotonic() > end:
                return
    if end == math.inf:
        raise DeviceError(f"{what} came into view in {seconds:g} s", UNSEEN)


def is_whole(shape: Shape, view: View) -> bool:
    """Whether it lies clear of the frame's edges."""
    left, top, right, bottom = shape.box_px
    return min(left, top, view.width_px - right, view.height_px - bottom) >= shape.step


def snap(eye: CameraSite, out: Path, mask: bool, wait_s: float) -> Outcome:
    view = eye.view

    def whole(frame: Pixels) -> list[Shape]:
        return [s for n in view.lanes for s in shapes_in(frame, view, n) if is_whole(s, view)]

    if wait_s:
        frame = next(f.copy() for f, _ in sightings(eye, wait_s, whole, "no whole item"))
    else:
        frame = next(f.copy() for f in (eye.watch(0) if mask else frames(eye.spec, 0)))
    rgb, light, items = preview.developed(frame, view), levels([frame]), []
    lines = [f"levels of 255: median {light.median}, peak {light.peak}"]
    if mask:
        recipe = eye.site.path.parent / eye.site.station.recipe
        colours, marks = read_recipe(recipe).palette if recipe.exists() else (), []
        for lane, shape in [(n, s) for n in view.lanes for s in shapes_in(frame, view, n)]:
            found = measured(shape, view, lane, colours).measures
            texts = [f"{name} {value:.{2 if value < 1 else 1}f}" for name, value in found.items()]
            marks.append((shape.outline_px, texts))
            items.append({"lane": lane + 1, "whole": is_whole(shape, view), **found})
            cut = "" if is_whole(shape, view) else ", cut off by the frame"
            lines.append(f"lane {lane + 1}{cut}: {', '.join(texts)}")
        lines += ["no item is in view"] * (not items)
        rgb = preview.marked(rgb, view, marks)
    preview.save(out, rgb)
    return Outcome({**light._asdict(), **({"items": items} if mask else {})}, lines)


def scale(eye: CameraSite, length_mm: float, seconds: float, out: Path) -> Outcome:
    view = _undivided(eye.view)
    if not view.background:  # the finest grid, whatever the scale was thought to be
        view = replace(view, min_length_mm=2 * SAMPLES_ALONG_SMALLEST * view.mm_per_px)

    def ruler(frame: Pixels) -> list[Shape]:
        shortest = SHORTEST_RULER * view.sizes_px()[0]
        shapes = [s for s in shapes_in(frame, view, 0) if is_whole(s, view)]
        return [shape for shape in shapes if _length_px(shape, view) >= shortest]

    lengths, step = list[float](), 0
    for frame, shapes in sightings(eye, seconds, ruler, "no whole object of some length"):
        if not lengths:
            marks = [(s.outline_px, [f"{_length_px(s, view):.0f} px"]) for s in shapes]
            preview.save(out, preview.marked(preview.developed(frame, view), eye.view, marks))
        lengths, step = lengths + [_length_px(shape, view) for shape in shapes], shapes[0].step
    pixels = statistics.median(lengths)
    if sum(abs(each - pixels) > AGREEMENT * pixels + step for each in lengths) > len(lengths) / 5:
        cause = f"it saw lengths from {min(lengths):.0f} to {max(lengths):.0f} pixels"
        raise DeviceError(cause, f"show it only the object of known length; see {out}")
    mm_per_px, doubt = float(f"{length_mm / pixels:.4g}"), round(100 * step / pixels, 1)
    return Outcome(
        {"length_px": pixels, "mm_per_px": mm_per_px, "within_percent": doubt},
        [f"{length_mm:g} mm is {pixels:.0f} pixels, to within {doubt:g}%"],
        {eye.key("mm_per_px"): mm_per_px} if mm_per_px != view.mm_per_px else {},
        "run `sorter check`, since the view's length has changed",
    )


def lanes(eye: CameraSite, given: list[list[int]] | None, seconds: float, out: Path) -> Outcome:
    if given:
        count = len(eye.view.lanes)
        draft = eye.camera.model_copy(update={"lane_edges_px": given, "devices": []})
        slips = [why for key, _, why in draft.slips("", Path()) if key == ".lane_edges_px"]
        slips += [f"needs a pair for each of its {count} lanes"] * (len(given) != count)
        if slips:
            raise BadInputError(*(mistake("lanes", "--edges", given, why) for why in slips))
        edges, frame, shapes = given, next(f.copy() for f in frames(eye.spec, 0)), list[Shape]()
    else:
        edges, frame, shapes = _lanes_from_items(eye, seconds)
    view = replace(eye.view, lane_edges_px=tuple((low, high) for low, high in edges))
    marks = [(shape.outline_px, ()) for shape in shapes]
    preview.save(out, preview.marked(preview.developed(frame, view), view, marks))
    lines = [
        f"lane {lane + 1}: pixels {low} to {high}, {(high - low) * view.mm_per_px:.0f} mm wide"
        for lane, (low, high) in zip(view.lanes, edges, strict=True)
    ]
    return Outcome({"lane_edges_px": edges}, lines, {eye.key("lane_edges_px"): edges})


def _lanes_from_items(
    eye: CameraSite, seconds: float
) -> tuple[list[list[int]], Pixels, list[Shape]]:
    view, count, tracks = _undivided(eye.view), len(eye.view.lanes), list[tuple[int, int]]()
    with contextlib.closing(eye.watch(seconds)) as watched:
        for frame in watched:
            shapes = [s for s in shapes_in(frame, view, 0) if is_whole(s, view) and _big(s, view)]
            spans = [s.box_px[1::2] if view.sideways else s.box_px[::2] for s in shapes]
            if len(tracks := _joined(sorted(tracks + spans))) >= count:
                shown = frame.copy()
                break
    if len(tracks) != count:
        cause = f"items ran in {len(tracks)} tracks, but it has {count} lanes"
        raise DeviceError(cause, f"send one down the middle of each, or give --edges; or {UNSEEN}")
    middles = [(low + high) / 2 for low, high in tracks]
    half = min(
        [(b - a) / 2 for a, b in pairwise(middles)],
        default=eye.site.line.max_length_mm / view.mm_per_px,
    )
    between = [(a + b) / 2 for a, b in pairwise(middles)]
    bounds = [max(middles[0] - half, 0), *between, min(middles[-1] + half, view.sizes_px()[1])]
    return [[round(low), round(high)] for low, high in pairwise(bounds)], shown, shapes


def _undivided(view: View) -> View:
    return replace(view, lanes=(0,), lane_edges_px=())


def _big(shape: Shape, view: View) -> bool:
    return _length_px(shape, view) * view.mm_per_px >= view.min_length_mm / 2


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined = spans[:1]
    for low, high in spans[1:]:
        if low < joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], high)
        else:
            joined.append((low, high))
    return joined


def _length_px(shape: Shape, view: View) -> float:
    """Of the side that lies more nearly along the belt, so that a little skew does not count."""
    _, (first, second), degrees = cv2.minAreaRect(shape.outline)
    first_is_level = abs(math.cos(math.radians(degrees))) > math.sqrt(0.5)
    return ((first if first_is_level == view.sideways else second) + 1) * shape.step
