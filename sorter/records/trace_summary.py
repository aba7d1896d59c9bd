"""Says what one file of a trace holds, and which files a line has."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from sorter.core.errors import UNDECODABLE, BadInputError
from sorter.core.units import SECOND
from sorter.records.entries import Product
from sorter.records.readings import unpack_readings
from sorter.records.reports.local_time import iso
from sorter.records.topics import FOLDER, FORMAT, SAVED, Message, Opening, Topic
from sorter.records.trace_file import SEQUENCES, CutShortError, read_trace, times_of
from sorter.records.trace_folder import named_files


class _Tagged(msgspec.Struct):
    type: str


class _Entry(msgspec.Struct):
    record: _Tagged


_entry = msgspec.json.Decoder(_Entry).decode


class _Survey:
    def __init__(self) -> None:
        self.counts = Counter[Topic]()
        self.runs: dict[int, Opening] = {}
        self.products: dict[bytes, Product] = {}
        self.spectra: dict[str, list[float]] = {}  # the wavelengths, by view
        self.items = self.gaps = self.missing = self.from_ns = self.to_ns = 0
        self._run, self._next = 0, 0

    def add(self, message: Message) -> None:
        topic, sequence, time_ns, content = message
        self.counts[topic] += 1
        if topic is Topic.EVENT:
            if skipped := (sequence - self._next) % SEQUENCES:
                self.gaps, self.missing = self.gaps + 1, self.missing + skipped
            self._next, self.from_ns, self.to_ns = sequence + 1, self.from_ns or time_ns, time_ns
        elif topic is Topic.RECORD:
            self.items += _entry(content).record.type == "ItemRecord"
        elif topic is Topic.OPENING:
            opening = msgspec.json.decode(content, type=Opening)
            if opening.run != self._run:
                self._run, self._next, self.runs[opening.run] = opening.run, sequence, opening
        elif topic is Topic.PRODUCT and content not in self.products:
            self.products[content] = msgspec.json.decode(content, type=Product)
        elif topic is Topic.READINGS:
            for view, data in unpack_readings(content)[1].items():
                if data.ndim == 2 and view not in self.spectra:
                    self.spectra[view] = [float(str(each)) for each in data[0]]


def summary_of(path: Path) -> dict[str, Any]:
    survey, cut = _Survey(), False
    try:
        try:
            for message in read_trace(path):
                survey.add(message)
        except CutShortError:
            cut = True
        times = [iso(each) if each else None for each in (survey.from_ns, survey.to_ns)]
        runs = [iso(run) for run in survey.runs]
    except (*UNDECODABLE, OverflowError) as error:
        raise BadInputError(f"{path}: a message in it cannot be read: {error}") from None
    abouts, products = [each.about for each in survey.runs.values()], survey.products.values()
    models = {f"{name} {m.digest}": m for each in products for name, m in each.models.items()}
    cards = (model.card.get("wavelengths_nm") for model in models.values())
    return {
        "kind": "trace",
        "wavelengths_nm": next(filter(None, [*survey.spectra.values(), *cards]), None),
        "format": FORMAT,
        "line": abouts[0].name if abouts else None,
        "simulated": any(about.simulated for about in abouts),
        "runs": runs,
        "from": times[0],
        "to": times[1],
        "seconds": round((survey.to_ns - survey.from_ns) / SECOND, 1),
        "products": [*dict.fromkeys(f"{each.plan.name} {each.id}" for each in products)],
        "models": [*models],
        "events": survey.counts[Topic.EVENT],
        "checkpoints": survey.counts[Topic.CHECKPOINT],
        "items": survey.items,
        "readings": survey.counts[Topic.READINGS],
        "raw_frames": survey.counts[Topic.RAW],
        "gaps": survey.gaps,
        "missing_events": survey.missing,
        "cut": cut,
    }


def listing(state: Path, last: int) -> list[dict[str, Any]]:
    """The recorder's own files, then the saved ones, each oldest first."""
    if not state.is_dir():
        raise BadInputError(f"{state}: there is no such state folder")
    own = [each.path for each in named_files(state / FOLDER)[-last:]]
    found = []
    for path in [*own, *sorted((state / FOLDER / SAVED).glob("*.mcap"))[-last:]]:
        with suppress(OSError, ValueError, OverflowError):  # deleted meanwhile, or no trace
            if path.is_file() and (times := times_of(path))[1]:
                span = {"from": iso(times[0]), "to": iso(times[1]), "bytes": path.stat().st_size}
                found.append({"file": str(path), "saved": path.parent.name == SAVED} | span)
    return found
