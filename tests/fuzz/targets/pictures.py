"""Photos, and the picture of the empty belt. Pillow decodes them; what it may raise is ours."""

import io
import warnings
import zlib
from contextlib import suppress

import numpy as np
from PIL import Image

from sorter.sensing import background
from sorter.sensing.photos import check_photo, read_photo
from sorter.sensing.view import View
from tests.fuzz.mutation import of_bytes, of_text
from tests.fuzz.target import made_by, saved, target

MOST_PIXELS = 1 << 20  # photos may be far larger, which only takes time
VIEW = {"width_px": 8, "height_px": 8, "pixel_format": "RGB8", "mm_per_px": 1.0, "travel": "right"}
VIEW |= {"lanes": (1,), "belt_rgb": (), "contrast": 9, "min_length_mm": 2.0}
VIEW |= {"settings": (("gain_db", 1.5),)}


def of_picture(data, dice):
    """Of a PNG, one chunk, under a checksum that holds."""
    starts, at = [], 8
    while data.startswith(b"\x89PNG") and at + 12 <= len(data):
        starts.append(at)
        at += 12 + int.from_bytes(data[at : at + 4])
    if not starts:
        return of_bytes(data, dice)
    at = dice.choice(starts)
    end = at + 8 + int.from_bytes(data[at : at + 4])
    content = dice.choice([of_bytes, of_text])(data[at + 8 : end], dice)
    chunk = data[at + 4 : at + 8] + content
    sealed = len(content).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    return data[:at] + sealed + data[end + 4 :]


def _photos():
    (turned := Image.Exif())[274] = 6
    for form, mode in map(
        str.split, ("JPEG RGB", "PNG P", "PNG I;16", "TIFF RGBA", "BMP RGB", "WEBP RGB")
    ):
        Image.new(mode, (3, 2), 60000 * (mode == "I;16")).save(
            file := io.BytesIO(), form, exif=turned
        )
        yield file.getvalue()


def _is_large(path):
    with suppress(Exception), warnings.catch_warnings(action="ignore"), Image.open(path) as image:
        return image.width * image.height > MOST_PIXELS


@target("sorter.sensing.photos", lambda: [*_photos()], of_picture)
def photo(data, folder):
    if not _is_large(path := saved(folder, "photo.png", data)):
        check_photo(path)
        pixels = read_photo(path)
        assert pixels.dtype == np.uint8 and pixels.shape[2:] == (3,) and pixels.size


def _backgrounds():
    belt = background.Background(2, *np.ones((2, 4, 4, 3), np.uint8))
    return [made_by(lambda path: background.write_background(path, belt, View(**VIEW)))]


@target("sorter.sensing.background", _backgrounds, of_picture)
def empty_belt(data, folder):
    if not _is_large(path := saved(folder, "belt.png", data)):
        belt = background.limits_of.__wrapped__(View(**VIEW, background=str(path)))
        assert belt.low.shape == belt.high.shape == (4, 4, 3)
