"""The numbered stream of entries, held until the journal has them."""

import time
from collections import deque
from collections.abc import Callable
from itertools import islice

import msgspec

from sorter.core.messages import MAX_MESSAGE_BYTES
from sorter.core.record import ItemRecord
from sorter.records.entries import Entry, Lost, Numbered, Shadowed

MAX_HELD_BYTES = 64 << 20
RESERVE = 1 / 16  # more room, for the alarms, lots and changes that explain the rest
MAX_UNSTORED = 2000

_encode = msgspec.msgpack.Encoder().encode


class Stream:
    def __init__(self, to_journal: Callable[[list[msgspec.Raw]], None], run: int = 0) -> None:
        self.dropped = self.stored = self.number = 0
        self.listeners: set[Callable[[Numbered], None]] = set()
        self._to_journal, self._run = to_journal, run
        self._held: deque[tuple[int, bytes]] = deque()
        self._held_bytes = self._admitted = 0
        self._sent: int | None = None  # how many of those held the journal has been given

    @property
    def waiting(self) -> int:
        return len(self._held)

    @property
    def far_behind(self) -> bool:
        return self._held_bytes > MAX_HELD_BYTES // 2

    def publish(self, record: Entry) -> Numbered:
        self.number += 1
        entry = Numbered(self._run, self.number, time.time_ns(), record)
        encoded = _encode(entry)
        over = self._held_bytes + len(encoded) - MAX_HELD_BYTES
        if over > 0 and (
            isinstance(record, ItemRecord | Shadowed) or over > RESERVE * MAX_HELD_BYTES
        ):
            self.dropped += 1
        else:
            self._held.append((self.number, encoded))
            self._held_bytes += len(encoded)
        for listener in tuple(self.listeners):
            listener(entry)
        return entry

    def flush(self) -> None:
        """Hand over what is new. Once in the channel, it outlives this process."""
        while self._sent is not None and len(self._held) > self._sent < MAX_UNSTORED:
            batch, size = list[msgspec.Raw](), 8
            for _, encoded in islice(self._held, self._sent, MAX_UNSTORED):
                if (size := size + len(encoded)) > MAX_MESSAGE_BYTES and batch:
                    break
                batch.append(msgspec.Raw(encoded))
            self._sent += len(batch)
            self._to_journal(batch)

    def journal_started(self) -> None:
        self._sent = 0
        self.flush()

    def journal_died(self) -> None:
        self._sent = None

    def journal_at(self, number: int) -> None:
        """The journal has everything up to `number`."""
        self.stored = number
        while self._sent and self._held[0][0] <= number:
            self._held_bytes -= len(self._held.popleft()[1])
            self._sent -= 1
        if self.dropped > self._admitted and not self.far_behind:
            lost, self._admitted = self.dropped - self._admitted, self.dropped
            self.publish(Lost("records", lost))
        self.flush()
