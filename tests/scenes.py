"""A black, textured belt under uneven light, and lumps of known size to lay on it."""

import cv2
import msgspec
import numpy as np

from sorter.commissioning.empty_belt import survey
from sorter.sensing.background import background_step, learn, write_background
from sorter.sensing.grid import sampled
from sorter.sensing.view import View

HEIGHT, WIDTH = 320, 480
DARK = View(
    width_px=WIDTH, height_px=HEIGHT, pixel_format="Mono8", mm_per_px=0.25, travel="right",
    lanes=(0,), belt_rgb=(), contrast=20, min_length_mm=24,
)  # fmt: skip
_Y, _X = np.mgrid[:HEIGHT, :WIDTH]
LIGHT = (1 - 0.45 * ((_X / WIDTH - 0.4) ** 2 + (_Y / HEIGHT - 0.5) ** 2) * 2).astype(np.float32)


def grain(rng, size_px, shape=(HEIGHT, WIDTH)):
    noise = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), size_px)
    return noise / noise.std()


def oval(x, y, length_px, width_px):
    return ((_X - x) / length_px) ** 2 + ((_Y - y) / width_px) ** 2 <= 0.25


def dark_frame(rng, *lumps):
    """Each lump is a mask and its levels. The belt's is 30, and two bright rails run beside it."""
    scene = 30 + 2 * grain(rng, 1.5)
    scene[:14], scene[-14:] = 150, 120
    for mask, level in lumps:
        scene = np.where(mask, level, scene)
    return quantised(scene * LIGHT + 1.2 * rng.standard_normal(scene.shape, np.float32))


def quantised(levels):
    return np.round(levels).clip(0, 255).astype(np.uint8)


def surveyed(frames, view, contrast=None):
    step = background_step(view)
    samples = [sampled(frame, view, step) for frame in frames]
    background = learn(samples, step)
    return background, survey(samples, background, view, contrast)


def commissioned(frames, view, path):
    """The view as `sorter commission background` would leave it."""
    background, found = surveyed(frames, view)
    assert not found.refusal
    write_background(path, background, view)
    return msgspec.structs.replace(view, background=str(path), contrast=found.contrast)
