"""The items/s of the inference process alone, from shared slots to answers."""

import asyncio
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sorter.bench.figures import Figure
from sorter.bench.trials import Trials
from sorter.config.station import Inference
from sorter.core.clock import NEVER_NS
from sorter.core.commands import Infer
from sorter.core.errors import BadInputError
from sorter.core.events import Inferred
from sorter.core.messages import Ready
from sorter.daemon.inference_pool import inference_worker
from sorter.inference.jobs import kind_of
from sorter.inference.model import Model
from sorter.inference.session import Gpu, has_cuda
from sorter.inference.worker import InferenceSetup
from sorter.sensing.slots import Slots, create_slots

VIT_PER_S = 3000  # on an H100
PHOTOS, BATCHES_AHEAD, MOST_S, HUNG_AFTER_S = 64, 4, 10, 60.0


def gpu(trials: Trials) -> Iterator[Figure]:
    if not has_cuda():
        yield Figure("ViT-B/16", None, note="this onnxruntime has no CUDA")
    elif not importlib.util.find_spec("timm"):
        yield Figure("ViT-B/16", None, note="it is built with the extra `train`")
    else:
        usual = Inference()
        with tempfile.TemporaryDirectory(prefix="sorter-") as folder:
            path = Path(folder, "vit.onnx")
            if subprocess.call([sys.executable, "-P", "-m", "sorter_peers.papers", str(path)]):
                raise BadInputError(f"bench: ViT-B/16 could not be written to {folder}")
            way = Gpu(fp16=usual.fp16, batch=usual.batch)
            per_s, notes = asyncio.run(answered_per_s(path, way, min(trials.seconds, MOST_S)))
        yield Figure("ViT-B/16", per_s, "items/s", "; ".join(notes), at_least=VIT_PER_S)


async def answered_per_s(path: Path, way: Gpu, seconds: float) -> tuple[float, tuple[str, ...]]:
    """With several batches always waiting. Also gives how the model ran."""
    model = Model(path)
    model.close()
    side, draw = model.card.photo_px or 0, np.random.default_rng(0)
    slots = Slots(descriptor := create_slots("camera", PHOTOS, 3 * side * side))
    stored = [slots.put(draw.integers(0, 256, (side, side, 3), np.uint8)) for _ in range(PHOTOS)]
    heard = asyncio.Queue[Inferred | Ready | str]()
    setup = InferenceSetup(
        {model.digest: (str(path), {})}, {kind_of(model.digest, 0, False): 1},
        {"camera": descriptor}, HUNG_AFTER_S, way,
    )  # fmt: skip
    worker = inference_worker(setup, heard.put_nowait, heard.put_nowait)
    running = asyncio.create_task(worker.run())

    def ask(item: int) -> None:
        slot = "camera", stored[item % PHOTOS]
        worker.send(Infer(item, item, model.digest, (slot,), int(NEVER_NS)))

    try:
        if not isinstance(ready := await heard.get(), Ready):
            raise BadInputError(f"bench: {ready}")
        ahead, answered, began_s = BATCHES_AHEAD * way.batch, 0, time.monotonic()
        for item in range(ahead):
            ask(item)
        while time.monotonic() < began_s + seconds:
            if not (isinstance(answer := await heard.get(), Inferred) and answer.output):
                raise BadInputError(f"bench: {path.name} gave no answer: {answer}")
            ask(ahead + answered)
            answered += 1
        return answered / (time.monotonic() - began_s), ready.notes
    finally:
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        os.close(descriptor)
