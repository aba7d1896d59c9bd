"""Walks an MCAP file from its start, which needs no index.

The mcap library's reader builds an object for each record, cannot pass over a chunk, and unpacks
one to any size. A replay needs more speed than that leaves, and a damaged file needs a bound.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import lz4.frame  # type: ignore[import-untyped]
import zstandard
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

MAX_RECORD_BYTES = 512 << 20
MAX_INDEXES = 64

HEAD = struct.Struct("<BQ")  # opcode, length
MESSAGE = struct.Struct("<HIQQ")  # channel, sequence, log time, publish time
CHUNK = struct.Struct("<QQQII")  # first and last time, size, CRC, length of the compression's name
DAMAGE = ValueError, RuntimeError, struct.error, zstandard.ZstdError


class Place(NamedTuple):
    opcode: int
    at: int  # of its content
    length: int


def places(file: BinaryIO) -> Iterator[Place]:
    """Each whole record of the data section. Raises `ValueError` where the file is cut."""
    size, at = file.seek(0, os.SEEK_END), len(MCAP0_MAGIC)
    if content(file, Place(0, 0, at)) != MCAP0_MAGIC:
        raise ValueError("it is no MCAP file")
    while at + HEAD.size <= size:
        opcode, length = HEAD.unpack(content(file, Place(0, at, HEAD.size)))
        if opcode == Opcode.DATA_END and length == 4:
            return
        if not opcode or length > min(MAX_RECORD_BYTES, size - at - HEAD.size):
            break
        yield Place(opcode, at + HEAD.size, length)
        at += HEAD.size + length
    raise ValueError(f"it ends, or is damaged, at byte {at}")


def content(file: BinaryIO, place: Place, most: int = MAX_RECORD_BYTES) -> bytes:
    return os.pread(file.fileno(), min(place.length, most), place.at)


def channels_in(file: BinaryIO, chunk: Place) -> set[int] | None:
    """By the indexes that follow it, if they are all there."""
    found, at = set[int](), chunk.at + chunk.length
    for _ in range(MAX_INDEXES):
        if len(head := content(file, Place(0, at, HEAD.size + 2))) < HEAD.size + 2:
            break
        opcode, length = HEAD.unpack_from(head)
        if opcode in (Opcode.CHUNK, Opcode.DATA_END):
            return found or None
        if opcode != Opcode.MESSAGE_INDEX or length > MAX_RECORD_BYTES:
            break
        found.add(int.from_bytes(head[-2:], "little"))
        at += HEAD.size + length
    return None


def unpacked(chunk: bytes) -> bytes:
    """Its records. Raises one of `DAMAGE`."""
    _, _, size, crc, letters = CHUNK.unpack_from(chunk)
    if size > MAX_RECORD_BYTES:
        raise ValueError(f"a chunk claims {size} bytes")
    end = CHUNK.size + letters
    name, data = chunk[CHUNK.size : end], memoryview(chunk)[end + 8 :]
    if name == b"lz4":
        records: bytes = lz4.frame.LZ4FrameDecompressor().decompress(data, size + 1)
    elif name == b"zstd":  # as the mcap tools write
        records = zstandard.ZstdDecompressor().stream_reader(data).read(size + 1)
    else:
        records = bytes(data)
    if len(records) != size or (crc and crc != zlib.crc32(records)):
        raise ValueError("a chunk fails its checksum")
    return records
