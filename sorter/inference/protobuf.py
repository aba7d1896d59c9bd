"""Reads the fields of an ONNX file, for the little that onnxruntime does not tell of it."""

from collections.abc import Iterator
from typing import NamedTuple

_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class MalformedError(Exception):
    """These bytes are no protobuf message."""


class Field(NamedTuple):
    number: int
    value: memoryview  # text, a message, or varints
    whole: memoryview  # with its key and length


def fields(message: memoryview) -> Iterator[Field]:
    end = 0
    while (first := end) < len(message):
        key, start = _varint(message, first)
        if key & 7 == _VARINT:
            end = _varint(message, start)[1]
        elif key & 7 == _SIZED:
            size, start = _varint(message, start)
            end = start + size
        else:
            end = start + _FIXED_BYTES.get(key & 7, len(message))
        if end > len(message):
            raise MalformedError
        yield Field(key >> 3, message[start:end], message[first:end])


def each(message: memoryview, number: int) -> Iterator[memoryview]:
    return (field.value for field in fields(message) if field.number == number)


def texts(message: memoryview, number: int) -> Iterator[str]:
    return (str(value, "utf-8", "replace") for value in each(message, number))


def text(message: memoryview, number: int) -> str:
    return next(texts(message, number), "")


def integers(message: memoryview, number: int) -> Iterator[int]:
    """Signed, and packed or not."""
    for packed in each(message, number):
        place = 0
        while place < len(packed):
            value, place = _varint(packed, place)
            yield value - 2**64 * (value >= 2**63)


def heading(number: int, size: int) -> bytes:
    """What goes before a field of this many bytes."""
    encoded = bytearray()
    for value in (number << 3 | _SIZED, size):
        while value > 0x7F:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise MalformedError
