"""Writes a fitted model as one ONNX file, having checked it the way the line will run it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np
import onnx

from sorter.core.errors import BadInputError, mistake
from sorter.inference.card import CARD_KEY, Card
from sorter.inference.model import Model
from sorter.inference.predictions import judge_rows
from sorter.sensing.datasets import DataSet
from sorter_models.graphs import Graph
from sorter_models.learners import Fitted
from sorter_models.targets import Target

_CHECKED_ROWS = 16
_TOLERANCE = 2e-3  # of a probability, or of the target's standard deviation


class ExportMismatchError(Exception):
    """The ONNX file does not give what was trained."""


@contextmanager
def draft_of(out: Path) -> Iterator[Path]:
    """A file that replaces `out` if all goes well. Made at once, so that a bad path fails early."""
    draft = out.parent / f".sorter-{os.getpid()}.part"
    try:
        if out.suffix.lower() != ".onnx" or (out.exists() and not out.is_file()):
            raise BadInputError(mistake("train", "--out", str(out), "must name a .onnx file"))
        out.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        try:
            yield draft
            draft.replace(out)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        allowed = f"must be a place to write to ({error.strerror}: {error.filename})"
        raise BadInputError(mistake("train", "--out", str(out), allowed)) from None


def export(fitted: Fitted, target: Target, card: Card, data: DataSet, path: Path) -> Model:
    graph = Graph()
    raw, strangeness = fitted.build(graph)
    if target.classes:
        graph.output(graph.add("Softmax", raw), "probabilities", target.width)
    else:
        scaled = graph.add("Mul", raw, np.float32(target.spread))
        graph.output(graph.add("Add", scaled, np.float32(target.mean)), "value", 1)
    if strangeness:
        positive = graph.add("Relu", strangeness)
        flag = graph.add("Div", positive, graph.add("Add", positive, np.float32(1)))
        graph.output(flag, "unknown", 1)
    proto = graph.finish()
    onnx.helper.set_model_props(proto, {CARD_KEY: msgspec.json.encode(card).decode()})
    with path.open("wb") as file:
        file.write(proto.SerializeToString())
        file.flush()
        os.fsync(file.fileno())
    model = Model(path)
    sample = data.subset(range(0, len(data), len(data) // _CHECKED_ROWS + 1))
    for own in (sample, *(sample.only(each) for each in data.inputs if card.either_sensor)):
        _compare(model, fitted, target, own)
    return model


def _compare(model: Model, fitted: Fitted, target: Target, sample: DataSet) -> None:
    trained = target.output(fitted.raw(sample))
    strangeness = fitted.strangeness(sample)
    for row, got in enumerate(judge_rows(model, sample)):
        name, want = sample.ids[row], trained[row]
        own = 0.0 if strangeness is None else strangeness[row, 0]
        if got.unknown != (own > 1) and not abs(own - 1) < 10 * _TOLERANCE:
            raise ExportMismatchError(f"{name}: the file gives {got}, at a strangeness of {own}")
        if target.classes:
            error = abs(got.confidence - want[target.classes.index(str(got.label))])
        else:
            error = abs(got.value - want[0]) / (target.spread + 1e-3 * abs(target.mean))
        if not error <= _TOLERANCE:
            raise ExportMismatchError(f"{name}: the file gives {got}, where training gave {want}")
