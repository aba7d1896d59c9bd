"""Makes a graph from elsewhere run as one of ours would."""

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sorter.config.recipe import Description
from sorter.core.errors import BadInputError
from sorter.inference.card import CARD_FORMAT, CARD_KEY, Card
from sorter.inference.confinement import cause_of
from sorter.inference.foreign.inputs import PhotoInput, SpectrumInput
from sorter.inference.foreign.lineage import Lineage
from sorter.inference.foreign.outputs import Outputs, Results
from sorter.inference.foreign.queries import Queries
from sorter.inference.model_file import NOT_ONNX, ModelFile
from sorter.inference.protobuf import MalformedError
from sorter.sensing.arrays import Floats, Pixels

MAX_FIXED_BATCH = 64
_TAKES = (
    "one input: a photo, [N, 3, H, W] or [N, H, W, 3], or with 1 for grey, of floats or uint8 and "
    "8 to 1024 px a side; or a spectrum, [N, bands] or [N, 1, bands], of floats; with N free or "
    f"at most {MAX_FIXED_BATCH}"
)


class UndescribedError(BadInputError):
    """The description does not suffice, or the graph is of no use."""

    def __init__(self, path: Path, graph: "ForeignGraph") -> None:
        self.graph, name = graph, _entry_name(path)
        super().__init__(
            *[f"{path}: {why}" for why in graph.queries.unusable]
            or [
                f"{path}: metadata.{CARD_KEY} is missing, as in any model that `sorter train` did "
                "not write, so a recipe must describe it. Run `sorter inspect` on it for an entry "
                f"to start from, and give RECIPE.toml#{name} in this file's place"
            ]
        )


class ForeignGraph:
    def __init__(
        self, path: Path, file: ModelFile, session: Any, described: Mapping[str, Any] | None
    ) -> None:
        self._path, self._session, self.side_files = path, session, file.side_files
        said = Description.model_validate(described or {})
        self.queries = Queries(said)
        try:
            self._outputs = Outputs(session.get_outputs(), Lineage(file.content), self.queries)
            self._input = self._find_input()
        except (MalformedError, UnicodeDecodeError):  # onnxruntime opens more than sound ONNX
            raise BadInputError(f"{path}: {NOT_ONNX}") from None
        if self._input and self._outputs.names and (probes := self._input.probes()).size:
            try:
                self._outputs.settle(self._results(self._outputs.probed, probes, self._batch or 1))
            except Exception as error:  # onnxruntime's errors share no narrower base
                why = cause_of(error)
                self.queries.unusable.append(f"it fails on a trial {self._input.key}: {why}")
        if self.queries or described is None:
            raise UndescribedError(path, self)
        self.gives_confidence = self._outputs.gives_confidence
        self.card = Card(
            format=CARD_FORMAT,
            target=said.target or "label",
            photo_px=getattr(self._input, "photo_px", None),
            wavelengths_nm=getattr(self._input, "wavelengths_nm", None),
            classes=self._outputs.classes,
            unit=said.unit or "",
        )
        # For the digest: what a file of wavelengths says counts, and not where it lies.
        kept = {key: value for key, value in said.stated.items() if key != "wavelengths_file"}
        self.meaning = json.dumps([kept, getattr(self._input, "columns_nm", None)]).encode()

    def run(self, names: Sequence[str], feed: Mapping[str, Pixels]) -> list[Floats]:
        """In the place of a session's."""
        assert self._input
        rows = feed[self._input.key]
        at_once = self._batch or (len(rows) if len(rows) == 1 or self._takes_several else 1)
        with np.errstate(invalid="ignore"):
            return [self._outputs.numbers(self._results(self._outputs.names, rows, at_once))]

    def summary(self) -> dict[str, Any]:
        return {
            "inputs": list(map(_signature, self._session.get_inputs())),
            "outputs": list(map(_signature, self._session.get_outputs())),
            "side_files": self.side_files,
            "classes": self._outputs.classes,
            "unusable": "; ".join(self.queries.unusable),
            "recipe_entry": "" if self.queries.unusable else "\n".join(self._entry()),
        }

    def _entry(self) -> list[str]:
        """What it needs is left as comments, so that no example passes for the truth."""
        photo = isinstance(self._input, PhotoInput)
        return [
            f"[models.{_entry_name(self._path)}]",
            f"file = {json.dumps(self._path.name, ensure_ascii=False)}",
            f'stations = ["{"camera" if photo else "nir"}"]',
            *["# Make each of these true, and remove its #:"] * bool(self.queries.missing),
            *(f"# {key} = {text}  # {why}" for key, (text, why) in self.queries.missing.items()),
            *["# Optional: crop = 0.875, if it was tested on the middle of each picture"] * photo,
        ]

    def _find_input(self) -> PhotoInput | SpectrumInput | None:
        inputs = self._session.get_inputs()
        if len(inputs) == 1 and inputs[0].shape:
            self._name, kind = inputs[0].name, inputs[0].type
            self._batch, *shape = (
                n if isinstance(n, int) and n > 0 else 0 for n in inputs[0].shape
            )
            for sort in PhotoInput, SpectrumInput:
                if self._batch <= MAX_FIXED_BATCH and sort.takes(kind, shape):
                    return sort(kind, shape, self.queries)
        takes = ", ".join(map(_signature, inputs[:4])) or "nothing"
        self.queries.unusable.append(f"it takes {takes}; export it with {_TAKES}")
        return None

    @cached_property
    def _takes_several(self) -> bool:
        """A trace can leave the batch free in name, yet fix it inside or work across its rows."""
        assert self._input
        outputs, probes = self._outputs, self._input.probes()
        with contextlib.suppress(Exception):
            apart, together = (
                outputs.numbers(self._results(outputs.names, probes, n)) for n in (1, len(probes))
            )
            return bool(np.allclose(apart, together, 1e-2, 1e-3))
        return False

    def _results(self, names: list[str], rows: Pixels, at_once: int) -> Results:
        assert self._input
        parts = []
        for first in range(0, len(rows), at_once):
            tensor = self._input.tensor(rows[first : first + at_once])
            if len(tensor) < at_once:
                tensor = np.resize(tensor, (at_once, *tensor.shape[1:]))
            given = self._session.run(names, {self._name: tensor})
            parts.append([_rows(each, at_once) for each in given])
        joined = (np.concatenate(each)[: len(rows)] for each in zip(*parts, strict=True))
        return dict(zip(names, joined, strict=True))


def _rows(output: Any, count: int) -> Any:
    """A ZipMap's list becomes an array of its dictionaries."""
    array = np.asarray(output)
    if array.dtype == object and isinstance(output, list):
        return array
    rows = array.reshape(count, -1)
    if rows.shape[1] not in (1, *array.shape):
        raise ValueError(f"it gives {list(array.shape)}, not one row of scores for an item")
    return rows


def _signature(value: Any) -> str:
    shape = ", ".join(str(size or "?") for size in value.shape or [])
    return f"{value.name}: {re.sub(r'tensor[(](.*?)[)]', lambda m: m[1], value.type)} [{shape}]"


def _entry_name(path: Path) -> str:
    return "-".join(re.findall(r"[A-Za-z0-9_]+", path.stem))[:40] or "model"
