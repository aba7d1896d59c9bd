"""The inference process."""

import os
from pathlib import Path
from typing import Any

import msgspec

from sorter.config.worker_end import WorkerEnd, work
from sorter.core.messages import Ready
from sorter.inference.confinement import confine_worker
from sorter.inference.crew import Crew
from sorter.inference.fastest import fastest
from sorter.inference.model import Model
from sorter.inference.queue import Queue
from sorter.inference.session import Gpu
from sorter.sensing.opencv import cv2
from sorter.sensing.slots import Slots

MOST_THREADS = 4  # by default: the control process could not feed more
GPU_THREADS = 2  # one gathers a batch while the other's runs


class InferenceSetup(msgspec.Struct):
    models: dict[str, tuple[str, dict[str, Any]]]  # by digest: the path, and any description
    costs_ns: dict[str, int]  # first estimates, by `kind_of`
    slots: dict[str, int]  # descriptors, by device
    hung_after_s: float
    gpu: Gpu | None = None
    threads: int | None = None


def open_all(setup: InferenceSetup, notes: list[str]) -> dict[str, Model]:
    """By digest, and warm. `notes` gets the way that each runs on a GPU."""
    models = {}
    for digest, (name, described) in setup.models.items():
        path, gpu = Path(name), setup.gpu
        model = fastest(path, gpu, described, notes) if gpu else Model(path, None, described)
        if model.digest != digest:
            raise ValueError(f"{model.path} has changed since the recipe was checked")
        if model.card.photo_px:
            cv2.setNumThreads(0)
        model.bare_ms(10)  # the first runs are slow
        models[digest] = model
    return models


def serve(end: WorkerEnd, setup: InferenceSetup) -> None:
    confine_worker(setup.gpu is not None)
    models = open_all(setup, notes := list[str]())
    by_kind = {kind: models[kind.partition(" ")[0]] for kind in setup.costs_ns}
    slots = {device: Slots(descriptor) for device, descriptor in setup.slots.items()}
    usual = GPU_THREADS if setup.gpu else min(len(os.sched_getaffinity(0)), MOST_THREADS)
    crew = Crew(end, by_kind, slots, Queue(setup.costs_ns))
    end.ready(Ready(notes=tuple(notes)))
    crew.run(setup.threads or usual, setup.hung_after_s)


if __name__ == "__main__":
    work(InferenceSetup, serve)
