"""The batches that the recorder has not yet answered, within a bound, and what became of them."""

from collections import Counter, deque
from collections.abc import Callable
from typing import Literal, NamedTuple

import msgspec

from sorter.records.topics import Batch, Written

MAX_BYTES = 32 << 20
MAX_BATCHES = 3000

_encode = msgspec.msgpack.Encoder().encode


class _Sent(NamedTuple):
    size: int
    events: int
    readings: int


class Backlog:
    def __init__(self, send: Callable[[object], None]) -> None:
        self.lost = Counter[Literal["events", "readings"]]()
        self.dropping = False  # the last batch found no room
        self._send = send
        self._unanswered = deque[_Sent]()
        self._held: list[bytes] | None = []  # until the recorder is ready
        self._size = 0

    def __len__(self) -> int:
        return len(self._unanswered)

    @property
    def ready(self) -> bool:
        return self._held is None

    def add(self, batch: Batch, events: int) -> None:
        self.dropping = self._size > MAX_BYTES or len(self) >= MAX_BATCHES
        if self.dropping:
            self.lost.update(events=events, readings=len(batch.wanted))
            return
        encoded = _encode(batch)
        self._unanswered.append(_Sent(len(encoded), events, len(batch.wanted)))
        self._size += len(encoded)
        if self._held is None:
            self._send(msgspec.Raw(encoded))
        else:
            self._held.append(encoded)

    def started(self) -> None:
        held, self._held = self._held or [], None
        for encoded in held:
            self._send(msgspec.Raw(encoded))

    def answered(self, written: Written) -> None:
        self._size -= self._unanswered.popleft().size
        self.lost["events"] += written.lost_events
        self.lost["readings"] += written.lost_readings

    def write_off(self) -> None:
        """A dead recorder may have written its last batch, or had no budget for some readings."""
        for _, events, readings in self._unanswered:
            self.lost.update(events=events, readings=readings)
        self._unanswered.clear()
        self._held, self._size = [], 0
