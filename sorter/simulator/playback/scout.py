"""Reads ahead of the playing, since an item's record and readings come after all its events."""

from collections import defaultdict, deque
from dataclasses import dataclass

from sorter.core.events import Tick
from sorter.core.record import ItemRecord
from sorter.core.rules import Plan
from sorter.core.units import SECOND, HostNs
from sorter.records.entries import Numbered, Product
from sorter.simulator.replay.reading import Readings, Stretch

READINGS_WITHIN_NS = 3 * SECOND  # of their item's record
MOST_AHEAD = 50_000  # items; the longest belt holds a third of that
MOST_AHEAD_BYTES = 1 << 30


@dataclass(slots=True)
class Taped:
    record: ItemRecord
    plan: Plan
    readings: Readings | None = None


class Scout:
    def __init__(self, stretch: Stretch) -> None:
        self._steps, self._now = stretch.steps, stretch.start.now
        self.before = stretch.start.core().last_item  # the last that passed the eye before it
        self._plans = {each.plan.key: each.plan for each in stretch.start.products}
        self._by_tag: dict[tuple[int, int], deque[Taped]] = defaultdict(deque)
        self._ahead: dict[int, Taped] = {}
        self._bytes = self._passed = 0

    def take(self, lane: int, tag: int, now: HostNs) -> Taped | None:
        """The item that had this tag then. None if the recording breaks off before its record."""
        holders = self._by_tag[lane, tag]
        while not holders or holders[0].record.now < now:
            if holders:
                self._passed += self._drop(holders.popleft()).record.item > self.before
            elif not self._read():
                return None
        taped = holders.popleft()
        until = taped.record.now + READINGS_WITHIN_NS
        while taped.record.readings and not taped.readings and self._now < until and self._read():
            pass
        return self._drop(taped)

    def untaken(self) -> int:
        """Of the items that passed the eye in this stretch. It reads to the end."""
        records = (step.record for step in self._steps if isinstance(step, Numbered))
        rest = sum(isinstance(each, ItemRecord) and each.item > self.before for each in records)
        return self._passed + rest + sum(number > self.before for number in self._ahead)

    def _drop(self, taped: Taped) -> Taped:
        self._ahead.pop(taped.record.item, None)
        self._bytes -= len(taped.readings.content) if taped.readings else 0
        return taped

    def _read(self) -> bool:
        if len(self._ahead) > MOST_AHEAD or self._bytes > MOST_AHEAD_BYTES:
            return False
        match step := next(self._steps, None):
            case Numbered(record=ItemRecord() as record):
                plan = self._plans[record.recipe, *record.models.values()]
                self._ahead[record.item] = taped = Taped(record, plan)
                self._by_tag[record.lane - 1, record.tag].append(taped)
                self._now = record.now
            case Readings() if step.item in self._ahead:
                self._ahead[step.item].readings = step
                self._bytes += len(step.content)
            case Product():
                self._plans[step.plan.key] = step.plan
            case Tick():
                self._now = step.now
        return step is not None
