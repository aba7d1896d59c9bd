"""sorter's own path from a frame to an answer. Like the papers' pipelines, it has no daemon."""

from pathlib import Path

import msgspec
import numpy as np

from sorter.core.reasons import Reason
from sorter.inference.confinement import confine_worker
from sorter.inference.model import Model
from sorter.sensing.crops import develop, find_item
from sorter.sensing.view import View
from sorter_peers.turns import Job, Pixels, Step


def without_daemon(job: Job, threads: int) -> Step:
    confine_worker(gpu=False)
    model, view = Model(Path(job.model)), msgspec.convert(job.view, View)
    nm, classes = model.wavelengths_nm, model.card.classes or []
    spectrum = (nm, np.linspace(0.4, 0.6, len(nm))) if len(nm) else None

    def step(frame: Pixels) -> int:
        found = find_item(frame, view, view.lanes[0], (0.0, view.min_length_mm))
        if isinstance(found, Reason):
            raise ValueError(f"no item in a frame: {found}")
        photo = develop(frame, view, found.box_px, model.card.photo_px or 0)
        label = model.judge(photo, spectrum).label
        return classes.index(label) if label else 0

    return step
