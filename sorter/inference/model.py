"""One ONNX model, opened for the line."""

import hashlib
import math
import statistics
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sorter.core.errors import BadInputError, mistake
from sorter.core.outputs import Output
from sorter.inference.card import CARD_FORMAT, CARD_KEY, Card
from sorter.inference.model_file import NOT_ONNX, ModelFile
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.scaling import covers, fit_photo, resample

CUDA = "CUDAExecutionProvider"
_AS_FLOAT32 = "if it takes float64, export it again from X.astype(np.float32); onnxruntime says: "
Feed = dict[str, Any]


class ModelFailedError(Exception):
    """The model raised, or gave something other than finite numbers."""


class Model:
    def __init__(
        self, path: Path, gpu: bool = False, described: Mapping[str, Any] | None = None
    ) -> None:
        """`described` has a recipe's keys for the model, which count if its file has no card."""
        file = ModelFile(path)
        self.path, self.side_files = path, file.side_files
        digest = hashlib.sha256(file.content)
        self._clock = time.perf_counter if gpu else time.thread_time
        self.file_digest = digest.digest()
        self._session = session = _open(path, file.content, gpu)
        text = session.get_modelmeta().custom_metadata_map.get(CARD_KEY)
        self.foreign, self.gives_confidence, flags = text is None, True, []
        self.described = dict(described or {}) if self.foreign else {}
        if self.foreign:
            from sorter.inference.foreign.graph import ForeignGraph  # brings pydantic

            self._session = graph = ForeignGraph(path, file, session, described)
            self.card, self.gives_confidence = graph.card, graph.gives_confidence
            digest.update(graph.meaning)
        else:
            self.card = _read_card(path, text)
            flags = [output.name for output in session.get_outputs() if output.name == "unknown"]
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
        results = self._run(feed)
        numbers: list[float] = results[0].ravel().tolist()
        if not all(map(math.isfinite, numbers)):
            raise ModelFailedError(f"{self._outputs[0]} is not finite")
        # Written so that NaN counts as unknown.
        unknown = len(results) > 1 and not results[1].item() <= 0.5
        if card.classes is None:
            return Output(value=numbers[0], unknown=unknown)
        best = max(numbers)
        return Output(card.classes[numbers.index(best)], best, unknown=unknown)

    def answers(self, feed: Feed) -> tuple[Floats, Pixels]:
        """For a batch: rows x outputs, and whether each row is unknown."""
        numbers, *unknown = self._run(feed)
        if not np.isfinite(numbers).all():
            raise ModelFailedError(f"{self._outputs[0]} is not finite")
        return numbers, ~(unknown[0].ravel() <= 0.5) if unknown else np.zeros(len(numbers), bool)

    def close(self) -> None:
        """What is left still describes it, and can be pickled."""
        self._session = None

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
        while len(times) < runs and (len(times) < 3 or sum(times) < within_s):
            start = self._clock()
            self._run(feed)
            times.append(self._clock() - start)
        return 1e3 * statistics.median(times)

    def _run(self, feed: dict[str, Any]) -> list[Any]:
        try:
            return list(self._session.run(self._outputs, feed))
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise ModelFailedError(str(error)) from error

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


def uncovered(file: str, need: Floats, low_nm: float, high_nm: float) -> str | None:
    """Why a spectrometer with this range cannot feed a model, if it cannot."""
    if not len(need) or covers((low_nm, high_nm), need):
        return None
    return f"covers {low_nm:g} to {high_nm:g} nm, but {file} needs {need[0]:g} to {need[-1]:g} nm"


def _open(path: Path, content: bytes, gpu: bool) -> Any:
    import onnxruntime as ort  # here, so that the control process does without it

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4
    if gpu and CUDA not in ort.get_available_providers():
        raise BadInputError(
            f"{path}: inference.gpu asks for a GPU, but this onnxruntime has no CUDA. Uninstall "
            "both onnxruntime and onnxruntime-gpu, then install onnxruntime-gpu alone"
        )
    try:
        providers = [CUDA] * gpu + ["CPUExecutionProvider"]
        session = ort.InferenceSession(content, options, providers=providers)
    except Exception as error:
        doubles = any(word in str(error) for word in ("tensor(double)", "SVMRegressor"))
        raise BadInputError(f"{path}: {NOT_ONNX}: {_AS_FLOAT32 * doubles}{error}") from None
    if gpu and CUDA not in session.get_providers():  # it falls back without a word
        raise BadInputError(
            f"{path}: inference.gpu asks for a GPU, but the model would run on the CPU. Check "
            "the driver with nvidia-smi, and that CUDA and cuDNN suit this onnxruntime-gpu"
        )
    session.disable_fallback()
    return session


def _read_card(path: Path, text: str) -> Card:
    key = f"metadata.{CARD_KEY}"
    try:
        version = msgspec.json.decode(text, type=dict[str, Any]).get("format")
        if version != CARD_FORMAT:
            allowed = f"this version of sorter reads format {CARD_FORMAT}"
            raise BadInputError(mistake(path, f"{key}.format", version, allowed))
        card = msgspec.json.decode(text, type=Card)
    except msgspec.DecodeError as error:
        raise BadInputError(mistake(path, key, text, str(error))) from None
    if not card.inputs:
        raise BadInputError(mistake(path, key, text, "needs photo_px, wavelengths_nm or both"))
    if card.either_sensor and len(card.inputs) < 2:
        allowed = "needs both photo_px and wavelengths_nm"
        raise BadInputError(mistake(path, f"{key}.either_sensor", True, allowed))
    if card.classes and len(set(card.classes)) < len(card.classes):
        raise BadInputError(mistake(path, f"{key}.classes", card.classes, "must all differ"))
    if card.wavelengths_nm and not np.all(np.diff(card.wavelengths_nm) > 0):
        raise BadInputError(
            mistake(path, f"{key}.wavelengths_nm", card.wavelengths_nm, "must rise")
        )
    return card
