"""Takes the empty belt's picture."""

import time
from pathlib import Path

import numpy as np

from sorter.commissioning import preview
from sorter.commissioning.camera_site import CameraSite, Outcome
from sorter.commissioning.empty_belt import survey
from sorter.commissioning.frames import SATURATED, frames
from sorter.devices.device import DeviceError
from sorter.sensing.arrays import Pixels
from sorter.sensing.background import background_step, learn
from sorter.sensing.grid import grid_shape, in_lanes, sampled

LEAST_FRAMES, MOST_FRAMES = 10, 100
MOST_SAMPLES = 40_000_000  # of all frames together


def take_background(eye: CameraSite, seconds: float, contrast: int | None, out: Path) -> Outcome:
    view, step = eye.view, background_step(eye.view)
    rows, columns = grid_shape(view, step)
    most = min(max(MOST_SAMPLES // (rows * columns), LEAST_FRAMES), MOST_FRAMES)
    samples, due = list[Pixels](), 0.0
    for frame in frames(eye.spec, seconds, LEAST_FRAMES):
        if time.monotonic() >= due or len(samples) < LEAST_FRAMES:
            samples.append(sampled(frame, view, step))
            due = time.monotonic() + seconds / most
    background = learn(samples, step)
    found = survey(samples, background, view, contrast)
    # The frame with the worst blot, or the belt itself, as coarse as the finder sees it.
    shown = samples[found.blot.frame] if found.blot else background.level
    marks = [(found.blot.outline * step, ["stood out"])] if found.blot else []
    enlarged = shown.repeat(step, axis=0).repeat(step, axis=1)[: view.height_px, : view.width_px]
    preview.save(out, preview.marked(np.ascontiguousarray(enlarged), view, marks))
    if found.refusal:
        remedy = f"see {out}, clear the belt and stop the feeder; --contrast looks past a stain"
        raise DeviceError(found.refusal, remedy)
    level = round(float(np.median(background.level.max(axis=2)[in_lanes(view, step) > 0])))
    # A name of its own, so that the station file's backup still has the picture that it names.
    stem = f"{eye.spec.name}-background-{time.strftime('%Y%m%d-%H%M%S')}"
    while (path := eye.site.path.parent / f"{stem}.png").exists():
        stem += "+"
    lines = [
        f"over {len(samples)} frames the belt's level is {level} of 255, "
        f"and its spread {found.spread:.1f}",
        *["a mark on the belt raised the contrast"] * bool(found.blot),
        *["warning: the belt is saturated"] * (level >= SATURATED),
    ]
    return Outcome(
        {
            "frames": len(samples),
            "level": level,
            "spread": found.spread,
            "contrast": found.contrast,
        },
        lines,
        {eye.key("background"): path.name, eye.key("contrast"): found.contrast},
        "see an item's mask with `sorter commission snap --mask --wait 30`",
        (path, background),
    )
