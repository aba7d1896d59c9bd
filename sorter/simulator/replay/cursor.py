"""Moves through one file of a trace, from checkpoint to checkpoint."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from sorter.core.checkpoint import restore
from sorter.core.controller import Controller
from sorter.core.errors import UNDECODABLE
from sorter.core.units import HostNs
from sorter.core.views import MAX_VIEWS
from sorter.records.entries import Product
from sorter.records.topics import BULKY, Message, Opening, Topic
from sorter.records.trace_file import CutShortError, read_trace

MAX_LANES = 256  # far above any line; a damaged count must not fill the memory
# What a core raises on a state or an event that no line can give.
NONSENSE = *UNDECODABLE, LookupError, TypeError, ArithmeticError, AssertionError, AttributeError

Cause = Literal["cut", "damaged", "dropped", "missing", "between_runs"]


class Trouble(NamedTuple):
    cause: Cause
    file: Path
    detail: str = ""


class Start(msgspec.Struct, frozen=True):
    """A checkpoint, with all else that a replay from there needs."""

    opening: Opening
    products: list[Product]
    checkpoint: bytes
    sequence: int  # of the next event
    time_ns: int  # of that event, since 1970
    now: HostNs  # and by the run's own clock

    def core(self) -> Controller:
        return restore(self.opening.line, self.checkpoint)


class _Stamp(msgspec.Struct):
    now: HostNs


decode_product = msgspec.json.Decoder(Product).decode


class Cursor:
    """`messages` goes on from the first event after `start`, which is None at the file's end."""

    def __init__(self, path: Path, readings: bool = False) -> None:
        self.path = path
        self.start: Start | None = None
        self.trouble: Trouble | None = None  # the first since it was last cleared
        self._source = read_trace(path, [Topic.RAW] if readings else BULKY)
        self.messages: Iterator[Message] = self._source

    def seek(self, *first: Message) -> None:
        """Passes over all that comes before the next whole checkpoint."""
        head: list[Message] = []
        self.start = None
        while not self.start:
            try:
                for message in chain(first, self._source):
                    if message[0] is Topic.OPENING:
                        head = [message]
                    elif head and message[0] is not Topic.EVENT:
                        head.append(message)
                    elif head:
                        self.start = _start(head, message)
                        self.messages = chain([message], self._source)
                        break
                else:
                    return
            except CutShortError as error:
                self.note("cut", error)
            except NONSENSE as error:
                self.note("damaged", error)
            head, first = [], ()

    def note(self, cause: Cause, detail: object = "") -> None:
        self.trouble = self.trouble or Trouble(cause, self.path, str(detail))


def _start(head: list[Message], event: Message) -> Start:
    opening = msgspec.json.decode(head[0][3], type=Opening)
    products = [decode_product(each[3]) for each in head if each[0] is Topic.PRODUCT]
    saved = [each for each in head if each[0] is Topic.CHECKPOINT]
    if len(saved) != 1 or saved[0][1] != event[1] or not products:
        raise ValueError("a checkpoint is not whole")
    views = [count for each in products for count in each.plan.views.values()]
    if not 0 < opening.line.lanes <= MAX_LANES or max(views, default=0) > MAX_VIEWS:
        raise ValueError("no line has so many lanes or views")
    now = msgspec.json.decode(event[3], type=_Stamp).now
    start = Start(opening, products, bytes(saved[0][3]), event[1], event[2], now)
    start.core()
    return start
