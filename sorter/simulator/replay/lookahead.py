"""Reads ahead for an item's readings, which a trace holds only after its record."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from pathlib import Path

from sorter.core.item import Item
from sorter.core.record import ItemRecord
from sorter.core.units import HostNs
from sorter.records.entries import Numbered
from sorter.records.trace_folder import READINGS_FOLLOW_WITHIN_NS
from sorter.sensing.arrays import Pixels
from sorter.simulator.replay.cursor import Start
from sorter.simulator.replay.reading import Readings, Step, Stretch, read_stretches

MOST_HELD = 20_000  # more than any line has on its belts


class Lookahead:
    """Holds those of the items on the belt, and of a few seconds more."""

    def __init__(self, files: Sequence[Path]) -> None:
        both = read_stretches(files, events=False)
        self._stretches = (each for each in both if isinstance(each, Stretch))
        self._steps: Iterator[Step] = iter(())
        self._next: Stretch | None = None
        self._run = self._now = 0
        self._held: OrderedDict[int, tuple[HostNs, Readings | None]] = OrderedDict()

    def views(self, start: Start, item: Item) -> dict[str, Pixels]:
        """`start` is the checkpoint from which the item's core began."""
        if start.opening.run != self._run:
            self._run, self._now, self._steps = start.opening.run, 0, iter(())
            self._held.clear()
        place, held = (self._run, max(start.now, item.tagged_ns)), self._held
        while self._awaits(item) and (step := self._read(place)) is not None:
            if isinstance(step, Readings) and step.item in held:
                held[step.item] = held[step.item][0], step
            elif isinstance(step, Numbered) and isinstance(record := step.record, ItemRecord):
                self._now = record.now
                held[record.item] = record.now, None
        _, readings = self._held.get(item.number, (0, None))
        try:
            views = readings.views() if readings else {}
        except ValueError:
            return {}
        return {view: data for view, data in views.items() if _sound(data)}

    def _awaits(self, item: Item) -> bool:
        held = self._held
        while held and next(iter(held.values()))[0] < item.tagged_ns:
            held.popitem(last=False)  # recorded before this one was born, so judged already
        recorded_ns, readings = held.get(item.number, (self._now, None))
        overdue = self._now > recorded_ns + READINGS_FOLLOW_WITHIN_NS
        return not (readings or overdue or len(held) > MOST_HELD)

    def _read(self, place: tuple[int, HostNs]) -> Step | None:
        """None rather than any of a stretch that starts beyond that place."""
        while (step := next(self._steps, None)) is None:
            self._next = self._next or next(self._stretches, None)
            if not self._next or (self._next.start.opening.run, self._next.start.now) > place:
                return None
            if self._next.start.opening.run == self._run:
                self._steps = self._next.steps
            self._next = None
        return step


def _sound(data: Pixels) -> bool:
    if data.ndim == 3:
        return data.shape[2] == 3 and data.dtype.name == "uint8"
    return data.ndim == 2 and min(data.shape) >= 2 and data.dtype.kind == "f"
