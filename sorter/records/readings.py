"""An item's crops and spectra as bytes, without loss, for traces and kept pictures alike."""

import functools
import hashlib
from collections.abc import Callable, Mapping
from typing import Annotated, Literal

import msgspec
import numpy as np

from sorter.sensing.arrays import Pixels


class _Array(msgspec.Struct, omit_defaults=True, gc=False):
    """A crop is rows x columns x RGB. Spectra's rows are the wavelengths, the mean, any pixels."""

    type: Literal["uint8", "uint16", "float32", "float64"]
    shape: Annotated[tuple[Annotated[int, msgspec.Meta(ge=1)], ...], msgspec.Meta(max_length=4)]
    data: memoryview
    first_row: bytes = b""  # its digest, where `data` lacks it


class _Readings(msgspec.Struct, gc=False):
    item: int
    views: dict[str, _Array]


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Readings).decode


def pack_readings(item: int, views: Mapping[str, Pixels]) -> bytes:
    arrays = {
        view: {
            "type": data.dtype.name,
            "shape": data.shape,
            "data": np.ascontiguousarray(data).data,
        }
        for view, data in views.items()
    }
    return _encode({"item": item, "views": arrays})


def without_wavelengths(content: bytes, apart: dict[bytes, bytes]) -> bytes:
    """They are half of a spectrum, and the same for each item. They go into `apart`, by digest."""
    readings = _decode(content)
    for each in readings.views.values():
        if len(each.shape) == 2:
            row = bytes(each.data[: len(each.data) // each.shape[0]])
            each.first_row, each.data = _digest(row), each.data[len(row) :]
            apart[each.first_row] = row
    return _encode(readings)


@functools.lru_cache(maxsize=256)
def _digest(row: bytes) -> bytes:
    return hashlib.sha256(row).digest()[:16]


def unpack_readings(
    content: bytes, wavelengths: Callable[[bytes], bytes] = lambda digest: b""
) -> tuple[int, dict[str, Pixels]]:
    """The item's number, and its readings by view. Raises `ValueError` if it is damaged."""
    try:
        readings = _decode(content)
    except RecursionError as error:
        raise ValueError(error) from None
    for each in readings.views.values():
        if each.first_row:
            each.data = memoryview(wavelengths(each.first_row) + each.data)
    return readings.item, {
        view: np.frombuffer(each.data, each.type).reshape(each.shape)
        for view, each in readings.views.items()
    }
