"""Chooses the fastest way to run a model on the GPU that still gives the CPU's answers."""

import ctypes.util
import importlib.util
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from sorter.core.errors import BadInputError
from sorter.inference.batches import batch_sizes
from sorter.inference.model import Feed, Model, ModelFailedError, joined
from sorter.inference.session import TENSOR_RT, Gpu
from sorter.sensing.arrays import Floats
from sorter.sensing.opencv import cv2

TRIAL_ITEMS = 8
TOLERANCE = 0.01  # of a probability, or of the range that a value had in training
LOG_ROOM, LEAST = 5, 1e-5  # a logarithm may be out by TOLERANCE times this plus its own size
KEPT_ENGINES = 8


def fastest(path: Path, gpu: Gpu, described: Mapping[str, Any], notes: list[str]) -> Model:
    """Warm at every batch size. `notes` gets each way that was passed over, and the one taken."""
    plain = Model(path, Gpu(gpu.provider), described)  # its failure is the line's
    try:
        reference = Model(path, None, described)
    except BadInputError:  # it has an operator that only CUDA has
        reference = plain
    for way in _ways(gpu, plain):
        try:
            _require_same(model := Model(path, way, described), reference)
        except (BadInputError, ModelFailedError, ImportError, OSError) as error:
            notes.append(f"{path.name} does not run on {way}: {str(error)[:300]}")
        else:
            notes.append(f"{path.name} runs on {way}")
            return model
    notes.append(f"{path.name} runs on {Gpu(gpu.provider)}")
    return plain


def _ways(gpu: Gpu, model: Model) -> Iterator[Gpu]:
    """Only a network of photos is heavy enough to gain by fp16 or TensorRT."""
    if model.card.photo_px:
        if importlib.util.find_spec("tensorrt_libs") or ctypes.util.find_library("nvinfer"):
            yield replace(gpu, provider=TENSOR_RT, engines=_engines(gpu, model))
        if gpu.fp16:
            yield gpu
    yield replace(gpu, fp16=False)


def _engines(gpu: Gpu, model: Model) -> str:
    """TensorRT would take another model's engine, or another version's, by its file's name."""
    import onnxruntime

    if not gpu.engines:
        return ""
    own = Path(gpu.engines, f"{model.digest}-{onnxruntime.__version__}-{gpu.batch}-{gpu.fp16:d}")
    own.mkdir(parents=True, exist_ok=True)
    own.touch()
    for old in sorted(own.parent.iterdir(), key=lambda each: each.stat().st_mtime)[:-KEPT_ENGINES]:
        shutil.rmtree(old, ignore_errors=True)
    return str(own)


def _require_same(model: Model, reference: Model) -> None:
    """Row by row, which also shows a graph that works across its rows, and a stale buffer."""
    feeds = list(_trial_feeds(model))
    wanted = np.vstack([_compared(reference, feed) for feed in feeds])
    scale, card = np.ones(wanted.shape), model.card
    own = len(wanted[0]) - model.flags_unknown - len(card.classes or ())
    scale[:, own:] = LOG_ROOM + np.abs(wanted[:, own:])
    if not card.classes:
        scale[:, 0] = np.ptp(card.quantiles or [0]) or np.abs(wanted[:, 0]).max() or 1
    # The largest first, so that TensorRT builds an engine for the whole range next.
    sizes = batch_sizes(model.batch)
    for turn, size in enumerate([sizes[-1], *sizes]):
        rows = [(turn + row) % len(feeds) for row in range(size)]
        got = _compared(model, joined([feeds[row] for row in rows]))
        if not (worst := (np.abs(got - wanted[rows]) / scale[rows]).max()) <= TOLERANCE:
            raise ModelFailedError(f"its answers to {size} trial items are out by {worst:.2g}")


def _compared(model: Model, feed: Feed) -> Floats:
    """The outputs, and then logarithms: made-up items leave most probabilities at 0 or 1."""
    numbers, *flags = model.numbers(feed)
    small = [*[numbers] * bool(model.card.classes), *(1 - flag for flag in flags)]
    return np.hstack([numbers, *flags, *(np.log(np.maximum(each, LEAST)) for each in small)])


def _trial_feeds(model: Model) -> Iterator[Feed]:
    draw, card = np.random.default_rng(0), model.card
    for turn in range(TRIAL_ITEMS):
        photo = spectrum = None
        if side := card.photo_px:  # from two blots to a fine grain
            blots = draw.integers(0, 256, (2 << turn, 2 << turn, 3), np.uint8)
            photo = cv2.resize(blots, (side, side), interpolation=cv2.INTER_CUBIC)
        if card.wavelengths_nm:
            nm = model.wavelengths_nm
            spectrum = np.linspace(nm[0], nm[-1], 8), draw.uniform(0.2, 0.8, 8)
        yield model.feed(photo, spectrum, draw.uniform(0.5, 1.5, len(card.process)).tolist())
