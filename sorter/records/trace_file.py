"""Writes and reads one MCAP file of a trace."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode

from sorter.core.errors import BadInputError, mistake
from sorter.records.mcap_records import (
    CHUNK,
    DAMAGE,
    HEAD,
    MESSAGE,
    channels_in,
    content,
    places,
    unpacked,
)
from sorter.records.mcap_writer import McapWriter
from sorter.records.topics import BULKY, CHANNELS, FORMAT, METADATA, Message, Topic

SEQUENCES = 1 << 32
MAX_DAMAGED_CHUNKS = 100

_TOPICS = {name: topic for topic, (name, _) in CHANNELS.items()}


class NotATraceError(BadInputError):
    """Also a file that was cut within its first bytes."""


class CutShortError(Exception):
    """The file ends before its footer, or had damaged chunks. All that was read is sound."""


class TraceWriter:
    def __init__(self, path: Path) -> None:
        channels = [
            records.Channel(topic + 1, *CHANNELS[topic], metadata={}, schema_id=0)
            for topic in Topic
        ]
        self._file = file = McapWriter(
            path, channels, records.Metadata(METADATA, {"format": str(FORMAT)})
        )
        self.flush, self.close, self.abandon = file.flush, file.close, file.abandon
        self._bulky = False

    @property
    def size(self) -> int:
        return self._file.size

    def add(self, topic: Topic, sequence: int, time_ns: int, content: bytes) -> None:
        if (topic in BULKY) != self._bulky:
            self._bulky = not self._bulky
            self.flush()
        self._file.add(topic + 1, sequence % SEQUENCES, time_ns, content)


def read_trace(path: Path, skip: Collection[Topic] = ()) -> Iterator[Message]:
    """In the file's order, with times since 1970. It needs no index, so a cut file reads too.

    To `skip` the `BULKY` topics saves reading them at all, as they have chunks of their own.
    """
    topics: dict[int, Topic | None] = {}  # by channel; None for one that is skipped
    known, damaged = False, 0
    with path.open("rb") as file:
        try:
            for place in places(file):
                if place.opcode == Opcode.METADATA:
                    known |= _is_ours(path, content(file, place))
                elif place.opcode in (Opcode.CHANNEL, Opcode.MESSAGE):
                    head = HEAD.pack(place.opcode, place.length)
                    if place.opcode == Opcode.MESSAGE and not known:
                        break
                    yield from _messages(head + content(file, place), topics, skip)
                elif place.opcode == Opcode.CHUNK:
                    if not known:
                        break
                    held = channels_in(file, place) if skip and len(topics) == len(Topic) else None
                    if held and all(topics.get(each) is None for each in held):
                        continue
                    try:
                        yield from _messages(unpacked(content(file, place)), topics, skip)
                    except DAMAGE:
                        if (damaged := damaged + 1) > MAX_DAMAGED_CHUNKS:
                            raise
            if damaged:
                raise ValueError(f"{damaged} of its chunks are damaged")
        except (*DAMAGE, McapError) as error:
            if known:
                raise CutShortError(str(error)) from None
    if not known:
        raise NotATraceError(f"{path}: not a trace that sorter wrote")


def times_of(path: Path) -> tuple[int, int]:
    """Its first and last, since 1970; or zeros, if it holds nothing."""
    first = last = 0
    with path.open("rb") as file, suppress(*DAMAGE):
        for place in places(file):
            if place.opcode == Opcode.CHUNK:
                start_ns, end_ns, *_ = CHUNK.unpack(content(file, place, CHUNK.size))
                first, last = first or start_ns, max(last, end_ns)
    return first, last


def last_time(path: Path) -> int:
    return times_of(path)[1]


def _is_ours(path: Path, metadata: bytes) -> bool:
    record = records.Metadata.read(ReadDataStream(BytesIO(metadata)))
    if record.name == METADATA and (version := record.metadata.get("format")) != str(FORMAT):
        allowed = f"this version of sorter reads format {FORMAT}"
        raise BadInputError(mistake(path, "format", version, allowed))
    return bool(record.name == METADATA)


def _messages(
    data: bytes, topics: dict[int, Topic | None], skip: Collection[Topic]
) -> Iterator[Message]:
    at, size, message = 0, len(data), int(Opcode.MESSAGE)
    while at < size:
        opcode, length = HEAD.unpack_from(data, at)
        start = at + HEAD.size
        if (at := start + length) > size or not length:
            raise ValueError("a record has an impossible length")
        if opcode == message:
            channel, sequence, time_ns, _ = MESSAGE.unpack_from(data, start)
            if (topic := topics.get(channel)) is not None:
                yield topic, sequence, time_ns, data[start + MESSAGE.size : at]
        elif opcode == Opcode.CHANNEL:
            found = records.Channel.read(ReadDataStream(BytesIO(data[start:at])))
            if (topic := _TOPICS.get(found.topic)) is not None:
                topics[found.id] = None if topic in skip else topic
