"""The inference process."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from sorter.config.worker_end import WorkerEnd, work
from sorter.core.commands import Infer
from sorter.core.events import Inferred
from sorter.core.messages import ALIVE_EVERY_S, Ready
from sorter.core.outputs import Output
from sorter.core.reasons import Reason
from sorter.inference.confinement import confine_worker
from sorter.inference.model import Model, ModelFailedError
from sorter.inference.parts import judge_pixels, judge_tiles
from sorter.inference.queue import Queue
from sorter.sensing.arrays import Pixels
from sorter.sensing.opencv import cv2
from sorter.sensing.slots import Slots


class InferenceSetup(msgspec.Struct):
    models: dict[str, tuple[str, dict[str, Any]]]  # by digest: the path, and any description
    costs_ns: dict[str, int]  # first estimates, by `kind_of`
    slots: dict[str, int]  # descriptors, by device
    gpu: bool = False


def kind_of(digest: str, tile_px: int, pixels: bool) -> str:
    """One model can serve whole items and their parts, at very different costs."""
    return f"{digest} {tile_px} {pixels}"


def run_job(
    model: Model,
    job: Infer,
    inputs: Sequence[Pixels | None],
    beat: Callable[[], None] = lambda: None,
) -> Output | Reason:
    """Judge what the slots held: a crop, a spectrum, or one of each."""
    photo = rows = None
    for data in inputs:
        if data is None:
            return Reason.NO_READING
        if data.ndim == 3:
            photo = data
        else:
            rows = data  # the wavelengths, the mean, and then any pixels
    try:
        if job.tile_px and photo is not None:
            return judge_tiles(model, photo, job.tile_px, beat)
        if job.pixels and rows is not None:
            return judge_pixels(model, rows[0], rows[2:]) if len(rows) > 2 else Reason.NO_READING
        return model.judge(photo, None if rows is None else (rows[0], rows[1]), job.process)
    except ModelFailedError:
        return Reason.MODEL_FAILED


def outcome(now: int, job: Infer, result: Output | Reason) -> Inferred:
    if isinstance(result, Reason):
        return Inferred(now, job.item, job.job, None, result)
    return Inferred(now, job.item, job.job, result)


def open_all(setup: InferenceSetup) -> dict[str, Model]:
    """By digest, and warm."""
    models = {}
    for digest, (path, described) in setup.models.items():
        model = models[digest] = Model(Path(path), setup.gpu, described)
        if model.digest != digest:
            raise ValueError(f"{model.path} has changed since the recipe was checked")
        if model.card.photo_px:
            cv2.setNumThreads(0)
        model.bare_ms(10)  # the first runs are slow
    return models


def serve(end: WorkerEnd, setup: InferenceSetup) -> None:
    confine_worker(setup.gpu)
    models = open_all(setup)
    slots = {device: Slots(descriptor) for device, descriptor in setup.slots.items()}
    queue = Queue(setup.costs_ns)
    end.ready(Ready())
    decoder = msgspec.msgpack.Decoder(Infer)
    while True:
        end.alive()
        wait_s = 0.0 if queue else ALIVE_EVERY_S
        while arrived := end.receive(decoder, wait_s):
            kind = kind_of(arrived.model, arrived.tile_px, arrived.pixels)
            queue.add(msgspec.structs.replace(arrived, model=kind))
            wait_s = 0.0
        if not queue:
            continue
        jobs, shed = queue.take(time.monotonic_ns())
        for job in jobs:
            result: Output | Reason | None = shed
            if result is None:
                started = time.monotonic_ns()
                inputs = [slots[device].get(slot) for device, slot in job.slots]
                result = run_job(models[job.model.partition(" ")[0]], job, inputs, end.alive)
                queue.took(job.model, time.monotonic_ns() - started)
            end.send(outcome(time.monotonic_ns(), job, result))


if __name__ == "__main__":
    work(InferenceSetup, serve)
