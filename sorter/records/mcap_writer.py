"""Writes an indexed MCAP file, with the mcap library's records for all but the chunks.

The library's own writer makes the recorder a third slower, which takes it over its CPU target.
"""

import os
import struct
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import lz4.frame  # type: ignore[import-untyped]
from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

from sorter.records.mcap_records import CHUNK, HEAD, MESSAGE

CHUNK_BYTES = 1 << 18
# Passes quickly over a camera's noise, and still finds text and wavelengths that repeat.
LZ4_LEVEL = -3

_message = struct.Struct(HEAD.format + MESSAGE.format[1:]).pack
_MESSAGE, _FRAME_BYTES = int(Opcode.MESSAGE), HEAD.size + MESSAGE.size


class McapWriter:
    def __init__(
        self, path: Path, channels: Sequence[records.Channel], metadata: records.Metadata
    ) -> None:
        """The file must be new."""
        self.size = 0  # of what has been flushed
        self._file, self._channels = path.open("xb"), channels
        self._parts: list[bytes] = []  # of the chunk in progress
        self._length = 0
        self._indexes: dict[int, list[int]] = defaultdict(list)  # times and offsets, by channel
        self._chunks = bytearray()  # their indexes, packed, as they pile up until the file ends
        self._chunk_count, self._span = 0, (0, 0)
        self._counts = Counter[int]()
        self._write(MCAP0_MAGIC, _packed(records.Header("", "sorter")))
        about = _packed(metadata)
        self._metadata = records.MetadataIndex(
            offset=self.size, length=len(about), name=metadata.name
        )
        self._write(about, _packed(*channels))

    def add(self, channel: int, sequence: int, time_ns: int, content: bytes) -> None:
        length = MESSAGE.size + len(content)
        self._parts += _message(_MESSAGE, length, channel, sequence, time_ns, time_ns), content
        self._indexes[channel] += time_ns, self._length
        self._length += _FRAME_BYTES + len(content)
        if self._length > CHUNK_BYTES:
            self.flush()

    def flush(self) -> None:
        """Ends the chunk, and hands it to the system, where it outlives this process."""
        if not self._parts:
            return
        plain, indexes = b"".join(self._parts), self._indexes
        self._parts, self._length, self._indexes = [], 0, defaultdict(list)
        data = lz4.frame.compress(plain, LZ4_LEVEL)
        times = [time_ns for each in indexes.values() for time_ns in each[::2]]
        span, at = (min(times), max(times)), self.size
        head = CHUNK.pack(*span, len(plain), zlib.crc32(plain), 3) + b"lz4"
        head += struct.pack("<Q", len(data))
        self._write(HEAD.pack(Opcode.CHUNK, len(head) + len(data)), head, data)
        end, offsets = self.size, {}
        for channel, each in indexes.items():
            offsets[channel] = self.size
            index = struct.pack(f"<HI{len(each)}Q", channel, 8 * len(each), *each)
            self._write(HEAD.pack(Opcode.MESSAGE_INDEX, len(index)), index)
            self._counts[channel] += len(each) // 2
        self._file.flush()
        first, last = self._span if self._chunk_count else span
        self._span = min(first, span[0]), max(last, span[1])
        self._chunk_count += 1
        self._chunks += _packed(
            records.ChunkIndex(
                message_start_time=span[0], message_end_time=span[1], chunk_start_offset=at,
                chunk_length=end - at, message_index_offsets=offsets,
                message_index_length=self.size - end, compression="lz4",
                compressed_size=len(data), uncompressed_size=len(plain),
            )
        )  # fmt: skip

    def close(self, durably: bool = False) -> None:
        with self._file:
            self.flush()
            self._write(_packed(records.DataEnd(0)))
            start, offsets = self.size, []
            groups = {
                Opcode.CHANNEL: _packed(*self._channels),
                Opcode.STATISTICS: _packed(self._statistics()),
                Opcode.CHUNK_INDEX: bytes(self._chunks),
                Opcode.METADATA_INDEX: _packed(self._metadata),
            }
            for opcode, group in groups.items():
                at = self.size
                self._write(group)
                offsets += [records.SummaryOffset(opcode, at, self.size - at)] * bool(group)
            self._write(_packed(*offsets, records.Footer(start, self.size, 0)), MCAP0_MAGIC)
            self._file.flush()
            if durably:
                os.fsync(self._file.fileno())

    def abandon(self) -> None:
        with suppress(OSError):
            self._file.close()

    def _statistics(self) -> records.Statistics:
        return records.Statistics(
            message_count=self._counts.total(), channel_message_counts=self._counts,
            message_start_time=self._span[0], message_end_time=self._span[1],
            channel_count=len(self._channels), chunk_count=self._chunk_count, metadata_count=1,
            attachment_count=0, schema_count=0,
        )  # fmt: skip

    def _write(self, *parts: bytes) -> None:
        self._file.writelines(parts)
        self.size += sum(map(len, parts))


def _packed(*some: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    for record in some:
        record.write(builder)
    return bytes(builder.end())  # type: ignore[no-untyped-call, unused-ignore]
