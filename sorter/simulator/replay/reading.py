"""Turns a trace's files, in any order, into stretches of unbroken events and the gaps between."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

import msgspec

from sorter.core.errors import UNDECODABLE, BadInputError
from sorter.core.events import Event, ShutdownAsked
from sorter.core.units import DAY_NS
from sorter.records.entries import Numbered, Product
from sorter.records.topics import Message, Topic
from sorter.records.trace_file import SEQUENCES, CutShortError, NotATraceError
from sorter.simulator.replay.cursor import Cause, Cursor, Start, Trouble, decode_product

if TYPE_CHECKING:
    from sorter.sensing.arrays import Pixels

REMEMBERED = 20_000  # items, whose readings an overlapping file may bring again


class Readings(msgspec.Struct, frozen=True, gc=False):
    """An item's crops and spectra. They come a little after its record."""

    item: int
    content: bytes

    def views(self) -> "dict[str, Pixels]":
        """Raises `ValueError` if they are damaged."""
        from sorter.records.readings import unpack_readings  # a plain replay needs no numpy

        return unpack_readings(self.content)[1]


# An event is followed by its records. A `Start` is a later checkpoint, and needs no heed.
Step = Event | Numbered | Product | Readings | Start


class Stretch(NamedTuple):
    start: Start
    steps: Iterator[Step]  # what is unread when the next stretch is asked for is passed over


class Gap(msgspec.Struct, kw_only=True):
    """Times are since 1970. None stands for what is not known."""

    cause: Cause
    from_ns: int | None = None
    to_ns: int | None = None
    events: int | None = None
    # It takes a replay to tell these two.
    items: int | None = None  # whose records it lacks; between two runs, at least so many
    on_belt: int | None = None  # at its start
    file: str = ""
    detail: str = ""


def read_stretches(
    files: Iterable[Path], *, events: bool = True, readings: bool = True
) -> Iterator[Stretch | Gap]:
    """Lazily, and with nothing twice. Raises `BadInputError` at once if no file is a trace."""
    return iter(_Splicer(files, events, readings))


_decode_event = msgspec.json.Decoder(Event).decode
_decode_record = msgspec.json.Decoder(Numbered).decode


class _Splicer:
    """Always goes on with the file whose next checkpoint is the earliest."""

    def __init__(self, files: Iterable[Path], events: bool, readings: bool) -> None:
        self._events, self._readings = events, readings
        self._order = count()
        self._waiting: list[tuple[int, int, int, Cursor | Path]] = []
        self._empty: list[Gap] = []
        self._read: dict[int, None] = {}
        self._run = self._next = self._time_ns = self._record = 0
        self._last = b""  # event
        self._trouble: Trouble | None = None
        self._torn = False  # that trouble may have cost the last event its records
        refusals: list[str] = []
        for cursor in map(Cursor, files):
            try:
                cursor.seek()
            except NotATraceError as error:
                refusals += error.mistakes
                cursor.note("damaged", "it is no trace, or was cut in its first bytes")
            if cursor.start:
                self._queue(cursor.start, cursor.path)  # opened again, as there may be thousands
            else:
                cause, path, why = cursor.trouble or ("cut", cursor.path, "it has no checkpoint")
                self._empty.append(Gap(cause=cause, file=str(path), detail=why))
        if refusals and not self._waiting and len(refusals) == len(self._empty):
            raise BadInputError(*refusals[:5])

    def __iter__(self) -> Iterator[Stretch | Gap]:
        while start := self._earliest():
            if self._last:
                yield self._gap(start)
            if start.opening.run != self._run:
                self._read.clear()
            self._run, self._next, self._record = start.opening.run, start.sequence, 0
            self._time_ns, self._last, self._trouble = start.time_ns, b"", None
            steps = self._steps(start)
            yield Stretch(start, steps)
            deque(steps, maxlen=0)
        if self._trouble:
            yield self._gap(None)
        yield from self._empty

    def _queue(self, start: Start, source: Cursor | Path) -> None:
        heapq.heappush(self._waiting, (start.opening.run, start.now, next(self._order), source))

    def _earliest(self) -> Start | None:
        while self._waiting and isinstance(path := self._waiting[0][3], Path):
            heapq.heappop(self._waiting)
            cursor = Cursor(path, self._readings)
            with suppress(FileNotFoundError):  # retention took it, which leaves a gap
                cursor.seek()
            if cursor.start:
                self._queue(cursor.start, cursor)
        return cast(Cursor, self._waiting[0][3]).start if self._waiting else None

    def _steps(self, start: Start | None) -> Iterator[Step]:
        while start:
            cursor = cast(Cursor, heapq.heappop(self._waiting)[3])
            cursor.trouble = None
            yield from self._section(cursor, start.sequence)
            if cursor.start:
                self._queue(cursor.start, cursor)
            if not ((start := self._earliest()) and self._follows(start)):
                return
            if start.sequence == self._next:
                yield start

    def _follows(self, start: Start) -> bool:
        behind = (self._next - start.sequence) % SEQUENCES
        # Sequences take weeks to come half way round.
        if start.opening.run != self._run or start.time_ns > self._time_ns + DAY_NS:
            return False
        return behind < SEQUENCES // 2 and not (self._torn and behind == 0)

    def _section(self, cursor: Cursor, sequence: int) -> Iterator[Step]:
        """Up to the file's next checkpoint."""
        began, behind = self._next, (self._next - sequence) % SEQUENCES
        opening, event_ns = list[Message](), 0
        event_topic, record_topic, events = Topic.EVENT, Topic.RECORD, self._events
        try:
            for message in cursor.messages:
                topic, number, time_ns, content = message
                if topic is event_topic:
                    if number != sequence:
                        cursor.note("dropped")
                        break
                    event = _decode_event(content) if events and not behind else None
                    sequence, event_ns = (sequence + 1) % SEQUENCES, time_ns
                    if behind:
                        behind -= 1
                        continue
                    self._next, self._time_ns, self._last = sequence, time_ns, content
                    if event is not None:
                        yield event
                elif topic is record_topic:
                    if time_ns != event_ns:  # its own event was lost
                        cursor.note("dropped")
                        break
                    if not behind and (entry := _decode_record(content)).number > self._record:
                        self._record = entry.number
                        yield entry
                elif topic is Topic.READINGS:
                    if self._is_new(number):
                        yield Readings(number, content)
                elif topic is Topic.OPENING:
                    opening.append(message)
                    break
                elif topic is Topic.PRODUCT and not behind:
                    yield decode_product(content)
        except CutShortError as error:
            cursor.note("cut", error)
        except UNDECODABLE as error:
            cursor.note("damaged", error)
        torn = cursor.trouble is not None
        cursor.seek(*opening)
        if self._next != began or not self._last:
            self._trouble, self._torn = cursor.trouble, torn
            self._last = self._last or b"{}"
        else:
            self._trouble = self._trouble or cursor.trouble
            self._torn &= torn or bool(behind)

    def _is_new(self, item: int) -> bool:
        if item in self._read:
            return False
        self._read[item] = None
        if len(self._read) > 2 * REMEMBERED:
            self._read = dict.fromkeys([*self._read][REMEMBERED:])
        return True

    def _gap(self, start: Start | None) -> Gap:
        same_run = start is not None and start.opening.run == self._run
        cause: Cause = "missing" if same_run else "between_runs"
        gap = Gap(cause=cause, from_ns=self._time_ns, to_ns=start.time_ns if start else None)
        if start and same_run:
            gap.events = (start.sequence - self._next) % SEQUENCES
        elif start and not self._closed():
            gap.detail = "the end of the run before is not in the trace"
        elif start and start.sequence:
            gap.detail = "the start of the next run is not in the trace"
        if trouble := self._trouble:
            gap.cause, gap.file, gap.detail = trouble.cause, str(trouble.file), trouble.detail
        return gap

    def _closed(self) -> bool:
        try:
            return msgspec.json.decode(self._last, type=ShutdownAsked).final
        except UNDECODABLE:
            return False
