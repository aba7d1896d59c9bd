"""An item's crops and spectra as bytes, without loss, for traces and kept pictures alike."""

import math
from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
import numpy as np

from sorter.sensing.arrays import Pixels


class _Array(msgspec.Struct, gc=False):
    """A crop is rows x columns x RGB. Spectra's rows are the wavelengths, the mean, any pixels."""

    type: Literal["uint8", "uint16", "float32", "float64"]
    shape: Annotated[tuple[Annotated[int, msgspec.Meta(ge=1)], ...], msgspec.Meta(max_length=4)]
    data: memoryview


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


def unpack_readings(content: bytes) -> tuple[int, dict[str, Pixels]]:
    """The item's number, and its readings by view. Raises `ValueError` if it is damaged."""
    readings = _decode(content)
    return readings.item, {
        view: np.frombuffer(each.data, each.type, math.prod(each.shape)).reshape(each.shape)
        for view, each in readings.views.items()
    }
