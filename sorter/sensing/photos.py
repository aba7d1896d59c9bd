"""Reads photos as upright 8-bit RGB."""

import math
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.arrays import Pixels

MAX_PHOTO_BYTES = 256 * 2**20
MAX_PHOTO_PIXELS = 64_000_000
PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
_TIFF_TILE = 322, 323  # the tags of its width and length
_DEEP_COLOUR = re.compile(r";16[BLN]")  # in the decoder's raw mode: Pillow keeps only the top byte
# Anything else in a photo folder counts as a photo, so that a format we cannot read is reported.
_SIDECARS = {".md", ".json", ".xml", ".xmp", ".yaml", ".db", ".ini", ".onnx"}
_NOTES = {"readme", "license", "licence", "source"}
_STRIP_PIXELS = 2**16  # fits a core's cache


def is_sidecar(name: str, of_photos: bool) -> bool:
    """Whether a file only accompanies readings. Text does, unless the readings are spectra."""
    stem, suffix = os.path.splitext(name.lower())  # noqa: PTH122 (a Path costs more than the rest)
    return suffix in _SIDECARS or (suffix in (".txt", ".csv") if of_photos else stem in _NOTES)


def read_photo(path: Path) -> Pixels:
    with opened(path) as stored:
        _check_depth(path, stored)
        image: Image.Image = stored
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, where it should scale
            image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return _copied(image if image.mode == "RGB" else image.convert("RGB"))


def _copied(image: Image.Image) -> Pixels:
    """By strips, as Pillow would first make two more copies of the whole."""
    (width, height), rows = image.size, max(_STRIP_PIXELS // image.width, 1)
    if height <= rows:
        return np.array(image)
    pixels = np.empty((height, width, 3), np.uint8)
    for top in range(0, height, rows):
        pixels[top : top + rows] = np.asarray(image.crop((0, top, width, min(top + rows, height))))
    return pixels


def check_photo(path: Path, pixels: bool = True) -> None:
    """Raise what `read_photo` would, at less cost. Without `pixels`, only what the header shows."""
    with opened(path) as image:
        if pixels:
            _check_depth(path, image)
            image.draft(None, (1, 1))
            image.load()


@contextmanager
def opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    too_large = f"a photo has at most {MAX_PHOTO_PIXELS:,} pixels"
    try:
        if not path.is_file():
            raise BadInputError(f"{path}: no such photo")
        if (size := path.stat().st_size) > MAX_PHOTO_BYTES:
            raise BadInputError(mistake(path, "size", size, f"at most {MAX_PHOTO_BYTES:,} bytes"))
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PHOTO_PIXELS:
                raise BadInputError(mistake(path, "size", image.size, too_large))
            tile = [getattr(image, "tag_v2", {}).get(tag, 1) for tag in _TIFF_TILE]
            if math.prod(map(int, tile)) > MAX_PHOTO_PIXELS:  # each is unpacked whole
                raise BadInputError(mistake(path, "size of its tiles", tile, too_large))
            if image.mode == "F":
                raise BadInputError(mistake(path, "pixels", "float", "must have 8 or 16 bits"))
            yield image
    except Image.DecompressionBombError:
        raise BadInputError(f"{path}: too large: {too_large}") from None
    except UnidentifiedImageError:
        raise BadInputError(f"{path}: not a photo: allowed are {', '.join(_FORMATS)}") from None
    except BadInputError:
        raise
    except Exception as error:  # Pillow's decoders share no narrower base
        why = str(error) or "it claims a part that is too large"
        raise BadInputError(f"{path}: cannot read the photo: {why}") from None


def _check_depth(path: Path, image: ImageFile.ImageFile) -> None:
    if _is_unscaled(image):
        raise BadInputError(
            f"{path}: a 16-bit photo with no value above 4095 is nearly black: "
            "if it holds 10- or 12-bit data, save it as 8 bits or scaled to 16"
        )


def _is_unscaled(image: ImageFile.ImageFile) -> bool:
    """The file does not say its true depth, and a guess for each photo would change brightness."""
    if image.mode.startswith("I"):
        return bool(0 < np.asarray(image).max() < 2**12)
    deep = _DEEP_COLOUR.search(str(image.tile))
    return bool(deep and 0 < np.asarray(image.convert("RGB")).max() < 2**4)
