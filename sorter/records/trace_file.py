"""Writes and reads one MCAP file of a trace."""

import struct
from collections.abc import Iterator
from pathlib import Path

from mcap import records
from mcap.exceptions import McapError
from mcap.stream_reader import StreamReader
from mcap.writer import CompressionType, Writer

from sorter.core.errors import BadInputError, mistake
from sorter.records.topics import CHANNELS, FORMAT, METADATA, Message, Topic

MAX_RECORD_BYTES = 1 << 30
SEQUENCES = 1 << 32


class CutShortError(Exception):
    """The file ends, or is damaged, before its footer. All that came before is sound."""


class TraceWriter:
    def __init__(self, path: Path) -> None:
        self._file = path.open("xb")
        self._writer = writer = Writer(self._file, compression=CompressionType.LZ4)
        writer.start()
        writer.add_metadata(METADATA, {"format": str(FORMAT)})
        self._channels = {topic: writer.register_channel(*CHANNELS[topic], 0) for topic in Topic}

    def add(self, topic: Topic, sequence: int, time_ns: int, content: bytes) -> None:
        channel = self._channels[topic]
        self._writer.add_message(channel, time_ns, content, time_ns, sequence % SEQUENCES)

    def flush(self) -> None:
        self._writer.flush()  # type: ignore[no-untyped-call]

    def close(self) -> None:
        with self._file:
            self._writer.finish()  # type: ignore[no-untyped-call]


def read_trace(path: Path) -> Iterator[Message]:
    """In the file's order, with times since 1970. It needs no index, so a cut file reads too."""
    names = {name: topic for topic, (name, _) in CHANNELS.items()}
    topics, known = dict[int, Topic](), False
    with path.open("rb") as file:
        reader = StreamReader(file, validate_crcs=True, record_size_limit=MAX_RECORD_BYTES)
        try:
            for record in reader.records:
                if isinstance(record, records.Message):
                    if not known:
                        break
                    if (topic := topics.get(record.channel_id)) is not None:
                        yield topic, record.sequence, record.log_time, record.data
                elif isinstance(record, records.Channel) and record.topic in names:
                    topics[record.id] = names[record.topic]
                elif isinstance(record, records.Metadata) and record.name == METADATA:
                    if (version := record.metadata.get("format")) != str(FORMAT):
                        allowed = f"this version of sorter reads format {FORMAT}"
                        raise BadInputError(mistake(path, "format", version, allowed))
                    known = True
        except (McapError, ValueError, RuntimeError, struct.error) as error:
            if known:
                raise CutShortError(str(error)) from None
    if not known:
        raise BadInputError(f"{path}: not a trace that sorter wrote")
