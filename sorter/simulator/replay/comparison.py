"""Sets the records that the core gives now against those that it gave then."""

from collections import Counter

from sorter.core.controller import Controller
from sorter.core.reasons import Reason
from sorter.core.record import GapRecord, ItemRecord, Record
from sorter.records.entries import Product
from sorter.simulator.replay.cursor import Start
from sorter.simulator.replay.outcome import Counts, fate_of


class Comparison:
    """Records are paired by their item, as another core may give them at another event."""

    def __init__(self, counts: Counts) -> None:
        self.astray = False  # the core's state may no longer be the one that the events answer
        self._counts = counts
        self._made: dict[int, ItemRecord] = {}
        self._told: dict[int, tuple[ItemRecord, int]] = {}
        self._others: Counter[Record] = Counter()  # those made, less those told
        self._epoch_ns = 0

    def begin(self, start: Start, core: Controller) -> None:
        self.astray, self._epoch_ns = False, start.time_ns - start.now

    def product(self, product: Product) -> None:
        """The core hears of its plan by an event."""

    def made(self, record: Record) -> None:
        if not isinstance(record, ItemRecord):
            self._other(record, 1)
        elif told := self._told.pop(record.item, None):
            self._pair(*told, record)
        else:
            self._made[record.item] = record

    def told(self, record: Record, time_ns: int) -> None:
        if isinstance(record, GapRecord) and record.reason is Reason.KILLED:
            return  # the daemon's own, from its journal
        if not isinstance(record, ItemRecord):
            self._other(record, -1)
        elif made := self._made.pop(record.item, None):
            self._pair(record, time_ns, made)
        else:
            self._told[record.item] = record, time_ns

    def settle(self, cut_at: int | None = None) -> None:
        """What is unpaired stays so, unless it is of the event after which the trace was cut."""
        counts = self._counts
        self.astray |= bool(self._told or self._made or self._others)
        for record, time_ns in self._told.values():
            if counts.wants(time_ns, record.lot):
                counts.changes(record, time_ns, fate_of(record), None)
        for record in self._made.values():
            if record.now != cut_at and counts.wants(record.now + self._epoch_ns, record.lot):
                counts.changes(record, record.now + self._epoch_ns, None, fate_of(record))
        counts.differs(
            type(other).__name__.replace("Record", " records").lower()
            for other, more in self._others.items()
            if not (more > 0 and other.now == cut_at) and counts.wants(other.now + self._epoch_ns)
        )
        self._made, self._told, self._others = {}, {}, Counter()

    def _other(self, record: Record, more: int) -> None:
        self._others[record] += more
        if not self._others[record]:
            del self._others[record]

    def _pair(self, told: ItemRecord, time_ns: int, made: ItemRecord) -> None:
        counts, same = self._counts, told == made
        self.astray |= not same
        if not counts.wants(time_ns, told.lot):
            return
        if same:
            counts.stays(told)
        elif (before := fate_of(told)) != (after := fate_of(made)):
            counts.changes(told, time_ns, before, after)
        else:
            counts.stays(told)
            fields = ItemRecord.__struct_fields__
            counts.differs(name for name in fields if getattr(told, name) != getattr(made, name))
