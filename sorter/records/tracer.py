"""Gathers what a trace holds, beside the core. It does no I/O, and as little else as it can."""

from collections.abc import Callable

import msgspec

from sorter.config.records import Records
from sorter.core.alarms import Alarm
from sorter.core.checkpoint import can_checkpoint, checkpoint
from sorter.core.controller import Controller
from sorter.core.events import Event
from sorter.core.modes import MODES
from sorter.core.reasons import amiss
from sorter.core.record import AlarmRecord, ItemRecord, ModeRecord
from sorter.core.units import SECOND, HostNs
from sorter.records.entries import Numbered, Product, Run
from sorter.records.topics import Message, Opening, Topic, Wanted, Why

CHECKPOINT_EVERY_NS = 30 * SECOND
GOLDEN = 0.6180339887498949  # its multiples spread evenly, and keep step with no number of lanes

_encode = msgspec.json.Encoder().encode


class Tracer:
    def __init__(self, core: Controller, run: int, about: Run, settings: Records) -> None:
        self.collected: set[int] = set()  # the lots of which every item is kept
        self.on_alarm: Callable[[HostNs, Alarm], None] = lambda *_: None
        self._has_fed = False  # each start raises alarms, until the line is fit to run
        self._core, self._settings = core, settings
        self._opening = _encode(Opening(run=run, about=about, line=core.line))
        self._products: dict[int, tuple[Product, bytes]] = {}
        self._messages: list[Message] = []
        self._fresh: list[Event | Numbered] = []  # encoded together, while the caches are warm
        self._wanted: list[Wanted] = []
        self.events = self._encoded = self._now = 0
        self._due_ns: HostNs | None = None

    def product(self, product: Product) -> None:
        """Before the core is told of it."""
        self._encode_fresh()
        self._products.pop(id(product.plan), None)  # the newest must come last
        self._products[id(product.plan)] = product, _encode(product)
        if self.events:
            self._messages.append((Topic.PRODUCT, self.events, self._now, _encode(product)))

    def event(self, event: Event) -> None:
        """Before the core is told of it."""
        if (self._due_ns is None or event.now >= self._due_ns) and can_checkpoint(self._core):
            self._checkpoint(event.now)
        self._fresh.append(event)
        self.events += 1

    def record(self, entry: Numbered) -> None:
        if self.events:
            self._fresh.append(entry)

    def want(self, entry: Numbered, why: Why | None, traced: bool = False) -> None:
        r = entry.record
        assert isinstance(r, ItemRecord)
        slots = [(view, each.device, each.slot) for view, each in r.readings.items() if each.slot]
        if slots and (traced or not self._why(r)):  # else it has been kept already
            about = r.item, r.now, entry.time_ns, why, traced
            self._wanted.append(Wanted(*about, slots, self._encoded))

    def take(self) -> tuple[list[Message], list[Wanted]]:
        self._encode_fresh()
        taken = self._messages, self._wanted
        self._messages, self._wanted = [], []
        return taken

    def start_anew(self) -> None:
        """What follows a loss, or begins a file, needs a checkpoint."""
        self._due_ns = None

    def _encode_fresh(self) -> None:
        for each in self._fresh:
            if isinstance(each, Numbered):
                self._add_record(each)
            else:
                self._messages.append((Topic.EVENT, self._encoded, each.now, _encode(each)))
                self._encoded, self._now = self._encoded + 1, each.now
        self._fresh.clear()

    def _add_record(self, entry: Numbered) -> None:
        record = entry.record
        if not isinstance(record, Product):
            self._messages.append((Topic.RECORD, entry.number, self._now, _encode(entry)))
        if isinstance(record, ItemRecord):
            self.want(entry, self._why(record), traced=True)
        elif isinstance(record, ModeRecord):
            self._has_fed |= MODES[record.mode].permit
        elif isinstance(record, AlarmRecord) and record.active and self._has_fed:
            self.on_alarm(record.now, record.alarm)

    def _checkpoint(self, now: HostNs) -> None:
        """With all else that a replay from here needs."""
        self._encode_fresh()
        core, number = self._core, self.events
        self._due_ns = now + CHECKPOINT_EVERY_NS
        used = {id(core.plan), *(id(item.plan) for item in core.items)}
        newest = next(reversed(self._products))
        self._products = {k: v for k, v in self._products.items() if k in used or k == newest}
        self._messages.append((Topic.OPENING, number, now, self._opening))
        self._messages += [
            (Topic.PRODUCT, number, now, text) for _, text in self._products.values()
        ]
        self._messages.append((Topic.CHECKPOINT, number, now, checkpoint(core)))

    def _why(self, record: ItemRecord) -> Why | None:
        if record.lot in self.collected:
            return "collected"
        if record.reject:
            return "reject"
        least = self._settings.doubt_below
        outputs = record.outputs.values()
        if amiss(record.reason) or any(
            o.unknown or (o.confidence < least and not o.shares) for o in outputs
        ):
            return "doubt"
        return "sample" if record.item * GOLDEN % 1 * 100 < self._settings.sample_percent else None
