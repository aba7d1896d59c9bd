import numpy as np
import pytest

from sorter.core.formats import FORMATS, layout
from sorter.sensing import pixels


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_comes_back_as_it_went(name):
    plain, bits, _ = FORMATS[name]
    draw = np.random.default_rng(0)
    values = draw.integers(0, 1 << bits, layout(plain, 24, 6)[0]).astype(np.uint16)
    raw = pixels.packed(values, name)
    assert (raw.shape, raw.dtype.name) == layout(name, 24, 6)
    assert np.array_equal(pixels.counts(raw, name), values)
    picture = (values >> bits - 8).astype(np.uint8)
    assert np.array_equal(pixels.eight_bit(pixels.from_eight_bit(picture, name), name), picture)


@pytest.mark.parametrize(
    ("name", "raw", "values"),
    [
        ("Mono12p", [0xBC, 0x3A, 0x12], [0xABC, 0x123]),
        ("Mono12Packed", [0xAB, 0x3C, 0x12], [0xABC, 0x123]),
        ("Mono10Packed", [0xFF, 0x12, 0x01], [0x3FE, 0x005]),
        ("Mono10p", [0xFF, 0x07, 0x20, 0xC0, 0x80], [0x3FF, 0x001, 0x002, 0x203]),
    ],
)
def test_bits_lie_where_the_standards_put_them(name, raw, values):
    assert pixels.counts(np.array([raw], np.uint8), name).tolist() == [values]
