"""Finds the files of a trace's models by their digests, never by a path that the trace gives."""

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from sorter.config.presets import PRESETS
from sorter.core.errors import BadInputError
from sorter.inference.model import Model
from sorter.records.entries import Identity
from sorter.simulator.replay.recorded import StandIn


class Missing(StandIn):
    def bare_ms(self, runs: int = 50, within_s: float = 1.0, rows: int = 1) -> float:
        return 0.0


def find_model(identity: Identity, given: Sequence[Path], traces: Sequence[Path]) -> Model:
    for path in (*given, *_kept(identity.digest, traces)):
        described = dict(identity.described)
        if described.pop("wavelengths_file", None):
            for beside in path.parent.glob("wavelengths*"):  # as a state folder keeps it
                described["wavelengths_file"] = str(beside.absolute())
        with contextlib.suppress(BadInputError):
            if (model := Model(path.absolute(), None, described)).digest == identity.digest:
                return model
    return Missing(identity)


def _kept(digest: str, traces: Sequence[Path]) -> Iterator[Path]:
    for state in dict.fromkeys(trace.absolute().parent.parent for trace in traces):
        yield from (path for path in state.glob("recipes/*/*") if path.parent.name == digest)
    for path in PRESETS.glob("*/*.onnx"):
        if hashlib.sha256(path.read_bytes()).hexdigest().startswith(digest):
            yield path
