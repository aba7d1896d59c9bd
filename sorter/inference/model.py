"""One ONNX model, opened for the line."""

import hashlib
import statistics
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sorter.core.errors import BadInputError, mistake
from sorter.core.outputs import Output
from sorter.inference.card import CARD_KEY, read_card, require_modest
from sorter.inference.confinement import bounded, capped, cause_of
from sorter.inference.model_file import NOT_ONNX, ModelFile
from sorter.inference.session import Gpu, open_session
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.scaling import covers, fit_photo, resample

Feed = dict[str, Any]


class ModelFailedError(Exception):
    """The model raised, or gave something other than finite numbers."""


class Model:
    def __init__(
        self, path: Path, gpu: Gpu | None = None, described: Mapping[str, Any] | None = None
    ) -> None:
        """`described` has a recipe's keys for the model, which count if its file has no card."""
        self.path, self._gpu = path, gpu is not None
        self.batch = (gpu and gpu.batch) or 1  # the most items to judge at once
        try:
            with bounded(path, self._gpu):
                self._open(path, gpu, described)
        except MemoryError as error:
            raise BadInputError(f"{path}: {cause_of(error)}") from None
        except UnicodeDecodeError:  # onnxruntime decodes a name or a note only when asked for it
            raise BadInputError(f"{path}: {NOT_ONNX}: it holds text that is not UTF-8") from None

    def _open(self, path: Path, gpu: Gpu | None, described: Mapping[str, Any] | None) -> None:
        file = ModelFile(path)
        self.side_files = file.side_files
        digest = hashlib.sha256(file.content)
        self._clock = time.perf_counter if gpu else time.thread_time
        self.file_digest = digest.digest()
        self._session = session = open_session(path, file.content, gpu)
        text = session.get_modelmeta().custom_metadata_map.get(CARD_KEY)
        self.foreign, self.gives_confidence, flags = text is None, True, []
        self.described = dict(described or {}) if self.foreign else {}
        if self.foreign:
            from sorter.inference.foreign.graph import ForeignGraph  # brings pydantic

            self._session = graph = ForeignGraph(path, file, session, described)
            self.card, self.gives_confidence = graph.card, graph.gives_confidence
            digest.update(graph.meaning)
        else:
            self.card = read_card(path, text)
            flags = [output.name for output in session.get_outputs() if output.name == "unknown"]
        require_modest(path, self.card)
        self.digest = digest.hexdigest()[:16]
        self.wavelengths_nm = np.array(self.card.wavelengths_nm or [], dtype=np.float64)
        self._outputs = ["probabilities" if self.card.classes else "value", *flags]
        self.flags_unknown = bool(flags)
        self._blank = self._blank_feed()
        self._try_out()

    def judge(
        self,
        photo: Pixels | None = None,
        spectrum: tuple[Floats, Floats] | None = None,
        process: Sequence[float] = (),
    ) -> Output:
        """Judge one item from its RGB picture, its (wavelengths, values) and its process inputs."""
        return self.judge_all([self.feed(photo, spectrum, process)])[0]

    def feed(
        self, photo: Pixels | None, spectrum: tuple[Floats, Floats] | None, process: Sequence[float]
    ) -> Feed:
        card, feed = self.card, Feed()
        if card.either_sensor and (photo is not None or spectrum is not None):
            present = np.array([[photo is not None, spectrum is not None]], np.float32)
            feed = self._blank | {"present": present}
        if card.photo_px and photo is not None:
            feed["photo"] = np.ascontiguousarray(fit_photo(photo, card.photo_px))[None]
        if card.wavelengths_nm and spectrum is not None:
            feed["spectrum"] = resample(*spectrum, self.wavelengths_nm)[None]
        if card.process:
            feed["process"] = np.array([process], np.float32)
        return feed

    def judge_all(self, feeds: Sequence[Feed]) -> list[Output]:
        """An item for each feed, as one batch."""
        rows, flags = self.answers(joined(feeds))
        classes, outputs = self.card.classes, []
        for numbers, unknown in zip(rows.tolist(), flags.tolist(), strict=True):
            if classes is None:
                outputs.append(Output(value=numbers[0], unknown=unknown))
            else:
                best = max(numbers)
                outputs.append(Output(classes[numbers.index(best)], best, unknown=unknown))
        return outputs

    def answers(self, feed: Feed) -> tuple[Floats, Pixels]:
        """For a batch: rows x outputs, and whether each row is unknown."""
        numbers, *unknown = self.numbers(feed)
        if not np.isfinite(numbers).all():
            raise ModelFailedError(f"{self._outputs[0]} is not finite")
        # Written so that NaN counts as unknown.
        return numbers, ~(unknown[0].ravel() <= 0.5) if unknown else np.zeros(len(numbers), bool)

    def numbers(self, feed: Feed) -> list[Floats]:
        """Each output as a row an item. A graph can give more, whatever it says of itself."""
        results, rows = self._run(feed), max(map(len, feed.values()), default=1)
        widths = len(self.card.classes or [0]), 1
        for name, result, width in zip(self._outputs, results, widths, strict=False):
            numeric = isinstance(result, np.ndarray) and result.dtype.kind in "fiub"
            if not numeric or result.size != rows * width:
                raise ModelFailedError(f"{name} is not {width} numbers an item")
        return [result.reshape(rows, -1) for result in results]

    def close(self) -> None:
        """What is left still describes it, is small, and can be pickled."""
        self._session, self.card = None, self.card.about

    def answer_blank(self) -> None:
        self.answers(self._blank)

    def uncovered(self, low_nm: float, high_nm: float) -> str | None:
        return uncovered(self.path.name, self.wavelengths_nm, low_nm, high_nm)

    def takes_batches(self) -> bool:
        try:
            return all(len(each) == 2 for each in self._run(self._blanks(2)))
        except ModelFailedError:
            return False

    def bare_ms(self, runs: int = 50, within_s: float = 1.0, rows: int = 1) -> float:
        """The median time of the graph alone, on one thread, without any wait for a core."""
        feed, times = self._blanks(rows), list[float]()
        try:
            with capped(self._gpu):  # once, so that the times are without it
                while len(times) < runs and (len(times) < 3 or sum(times) < within_s):
                    start = self._clock()
                    self._run(feed)
                    times.append(self._clock() - start)
        except ModelFailedError as error:
            raise BadInputError(f"{self.path}: it fails on a plain trial item: {error}") from None
        return 1e3 * statistics.median(times)

    def _run(self, feed: Feed) -> list[Any]:
        try:
            with bounded(self.path, self._gpu):
                return list(self._session.run(self._outputs, feed))
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise ModelFailedError(cause_of(error)) from error

    def _blanks(self, rows: int) -> Feed:
        return {name: blank.repeat(rows, axis=0) for name, blank in self._blank.items()}

    def _blank_feed(self) -> dict[str, Any]:
        feed: dict[str, Any] = {}
        if side := self.card.photo_px:
            feed["photo"] = np.full((1, side, side, 3), 128, np.uint8)
        if bands := len(self.wavelengths_nm):
            feed["spectrum"] = np.linspace(0.4, 0.6, bands, dtype=np.float32)[None]
        if self.card.process:
            feed["process"] = np.ones((1, len(self.card.process)), np.float32)
        if self.card.either_sensor:
            feed["present"] = np.ones((1, 2), np.float32)
        return feed

    def _try_out(self) -> None:
        try:
            got, *flags = map(np.size, self._run(self._blank))
        except ModelFailedError as error:
            allowed = f"the graph must take these and give {self._outputs[0]!r}, but: {error}"
            raise BadInputError(mistake(self.path, "inputs", self.card.inputs, allowed)) from None
        if got != len(self.card.classes or [self.card.target]):
            allowed = f"must match the graph, which gives {got} numbers an item"
            raise BadInputError(mistake(self.path, "classes", self.card.classes, allowed))
        if flags not in ([], [1]):
            raise BadInputError(f"{self.path}: its output `unknown` must be one number an item")


def joined(feeds: Sequence[Feed]) -> Feed:
    if len(feeds) == 1:
        return feeds[0]
    return {name: np.concatenate([feed[name] for feed in feeds]) for name in feeds[0]}


def uncovered(file: str, need: Floats, low_nm: float, high_nm: float) -> str | None:
    """Why a spectrometer with this range cannot feed a model, if it cannot."""
    if not len(need) or covers((low_nm, high_nm), need):
        return None
    return f"covers {low_nm:g} to {high_nm:g} nm, but {file} needs {need[0]:g} to {need[-1]:g} nm"
