"""All that a report needs of some items. Packed, it is part of the journal's format."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import msgspec

from sorter.core.record import ItemRecord, Result
from sorter.core.units import MINUTE_NS
from sorter.core.views import station_of
from sorter.records.rows import Row
from sorter.records.spread import Spread

END_OF_TIME = 2**63 - 1
SIZES = "length_mm", "width_mm", "area_mm2"
_UNREPORTED = Result.MEASURED, Result.SENT

# A model's output, that model's digest, and "" or the class whose share it is.
# Or a station ("" for the eye), no digest, and one of the `SIZES`.
Quantity = tuple[str, str, str]


class Ending(NamedTuple):
    lane: int
    grade: str | None
    reject: bool
    ordered: str | None
    result: str
    went: str | None
    reason: str | None


def went(record: ItemRecord) -> str | None:
    """The exit that it is counted under. None: unknown."""
    return record.ordered if record.result in _UNREPORTED else record.exit


_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(tuple[list[dict[Any, int]], dict[Quantity, Spread]]).decode


class Summary:
    """Each of its counters counts items by a key."""

    def __init__(self) -> None:
        self.endings: Counter[Any] = Counter()  # the fields of an `Ending`
        self.lots: Counter[Any] = Counter()  # (lot, whether a reject)
        self.recipes: Counter[Any] = Counter()  # the digests of the recipe and of each model
        self.classes: Counter[Any] = Counter()  # (output, digest, label or None if unknown, exit)
        self.minutes: Counter[int] = Counter()  # since 1970
        self.reject_minutes: Counter[int] = Counter()
        self.completed: Counter[Any] = Counter()  # exit, of the rows that only complete another
        self.from_ns, self.to_ns = END_OF_TIME, 0
        self.inexact = 0  # items at a period's edges that have no rows left to show their times
        self._spreads: dict[Quantity, Spread] = defaultdict(Spread)
        self._values: dict[tuple[str, str, str, str | None], list[float]] = defaultdict(list)

    @property
    def counters(self) -> tuple[Counter[Any], ...]:
        named = self.endings, self.lots, self.recipes, self.classes, self.completed
        return *named, self.minutes, self.reject_minutes

    @property
    def exits(self) -> Counter[str | None]:
        """None: unknown."""
        exits = Counter[str | None]()
        for ending, count in self.endings.items():
            exits[Ending._make(ending).went] += count
        return exits

    @property
    def spreads(self) -> dict[Quantity, Spread]:
        for (name, digest, part, exit_), values in self._values.items():
            self._spreads[name, digest, part].take(exit_, values)
        self._values.clear()
        return {quantity: each for quantity, each in self._spreads.items() if each.bins}

    def add(self, row: Row) -> None:
        """This runs for every item in the journal's process, so numbers are binned later."""
        r, time_ns, values = row.record, row.time_ns, self._values
        self.from_ns, self.to_ns = min(self.from_ns, time_ns), max(self.to_ns, time_ns)
        exit_ = went(r)
        if row.completes:
            self.completed[exit_] += 1
            return
        self.endings[r.lane, r.grade, r.reject, r.ordered, r.result, exit_, r.reason] += 1
        self.lots[r.lot, r.reject] += 1
        self.recipes[r.recipe, *r.models.values()] += 1
        self.minutes[time_ns // MINUTE_NS] += 1
        if r.reject:
            self.reject_minutes[time_ns // MINUTE_NS] += 1
        for name, output in r.outputs.items():
            digest = r.models.get(name) or r.models.get(station_of(name), "")
            if output.unknown:  # its numbers mean nothing
                self.classes[name, digest, None, exit_] += 1
            elif output.value is not None:
                values[name, digest, "", exit_].append(output.value)
            elif output.label is not None:
                self.classes[name, digest, output.label, exit_] += 1
                for part, share in output.shares.items():
                    values[name, digest, part, exit_].append(share)
        if r.length_mm is not None:
            values["", "", "length_mm", exit_].append(r.length_mm)
        for view, reading in r.readings.items():
            if (measures := reading.measures) and view == station_of(view):
                for size in SIZES:
                    if size in measures:
                        values[view, "", size, exit_].append(measures[size])

    def pack(self) -> bytes:
        return _pack((self.counters, self.spreads))

    def merge(self, packed: bytes, from_ns: int, to_ns: int) -> None:
        self.from_ns, self.to_ns = min(self.from_ns, from_ns), max(self.to_ns, to_ns)
        counters, spreads = _unpack(packed)
        for ours, theirs in zip(self.counters, counters, strict=True):
            ours.update(theirs)
        for quantity, spread in spreads.items():
            self._spreads[quantity].merge(spread)
