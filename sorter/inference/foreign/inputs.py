"""Turns the line's photos or spectra into what a graph takes."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from sorter.core.errors import BadInputError
from sorter.inference.card import MAX_PHOTO_PX, MIN_PHOTO_PX
from sorter.inference.foreign.queries import Queries
from sorter.sensing.arrays import MAX_BANDS, Floats, Pixels
from sorter.sensing.columns import find_columns, is_header, wavelength_in
from sorter.sensing.envi import read_wavelengths
from sorter.sensing.opencv import cv2
from sorter.sensing.tables import read_table

FLOATS = {"tensor(float)": "float32", "tensor(double)": "float64", "tensor(float16)": "float16"}
PROBES = 3
_PHOTO_KEYS = ("mean", "std", "colour_order", "photo_px", "crop")
_SPECTRUM_KEYS = ("wavelengths_nm", "range_nm", "wavelengths_file")
_SCALE = "for (level / 255 - mean) / std, as in training"
_BYTES = "tensor(uint8)"

Shape = list[int]  # of one item, with 0 where the graph leaves it free


class PhotoInput:
    key = "photo"

    @staticmethod
    def takes(kind: str, shape: Shape) -> bool:
        if len(shape) != 3 or kind not in (*FLOATS, _BYTES):
            return False
        sides = shape[1:] if shape[0] in (1, 3) else shape[:2] if shape[2] in (1, 3) else [-1]
        return all(not side or MIN_PHOTO_PX <= side <= MAX_PHOTO_PX for side in sides)

    def __init__(self, kind: str, shape: Shape, queries: Queries) -> None:
        said = queries.said
        queries.forbid("the graph takes a photo", *_SPECTRUM_KEYS)
        self._type, self._planar = FLOATS.get(kind, "uint8"), shape[0] in (1, 3)
        self._channels, *sides = shape if self._planar else (shape[2], *shape[:2])
        if not all(sides):
            queries.require("photo_px", "224", "the side of the pictures that it was trained on")
        elif said.photo_px and sides != [said.photo_px] * 2:
            queries.forbid(f"the graph takes {sides[1]} x {sides[0]} px", "photo_px")
        self._height, self._width = (side or said.photo_px or 224 for side in sides)
        self._side = max(self._height, self._width)
        self.photo_px = math.floor(self._side / said.crop)
        if self.photo_px > MAX_PHOTO_PX:
            queries.wrong["crop"] = f"needs a picture of {self.photo_px} px; at most {MAX_PHOTO_PX}"
        if self._channels == 3:
            queries.require("colour_order", '"RGB"', 'or "BGR" if OpenCV read its training photos')
        else:
            queries.forbid("the graph takes grey", "colour_order")
        self._code = cv2.COLOR_RGB2BGR if said.colour_order == "BGR" else None
        self._code = cv2.COLOR_RGB2GRAY if self._channels == 1 else self._code
        if kind == _BYTES:
            queries.forbid("the graph takes bytes, and scales them itself", "mean", "std")
        else:
            self._gain, self._offset = self._scaling(queries)

    def _scaling(self, queries: Queries) -> tuple[Floats, Floats]:
        colour = self._channels == 3
        queries.require("mean", "[0.485, 0.456, 0.406]" if colour else "[0.5]", _SCALE)
        queries.require("std", "[0.229, 0.224, 0.225]" if colour else "[0.5]", _SCALE)
        both = []
        for key in "mean", "std":
            values = getattr(queries.said, key) or [1.0]
            if len(values) not in (1, self._channels):
                queries.wrong[key] = "needs one number" + ", or one for each colour" * colour
                values = [1.0]
            elif max(values) > 1:
                queries.wrong[key] = f"is {_SCALE}, so write {[round(v / 255, 6) for v in values]}"
            both.append(np.array(values, np.float32).reshape((-1, 1, 1) if self._planar else -1))
        mean, std = both
        return 1 / (255 * std), -mean / std

    def probes(self) -> Pixels:
        """Smooth and unlike one another."""
        coarse = np.random.default_rng(0).integers(0, 256, (PROBES, 4, 4, 3), np.uint8)
        return np.stack([cv2.resize(each, (self.photo_px, self.photo_px)) for each in coarse])

    def tensor(self, photos: Pixels) -> Pixels:
        batch = np.stack([self._shaped(photo) for photo in photos])
        batch = batch.transpose(0, 3, 1, 2) if self._planar else batch
        if self._type == "uint8":
            return np.ascontiguousarray(batch)
        levels = batch.astype(np.float32, order="C")
        levels *= self._gain
        levels += self._offset
        return levels.astype(self._type, copy=False)

    def _shaped(self, photo: Pixels) -> Pixels:
        rim = round((self.photo_px - self._side) / 2)
        photo = photo[rim : rim + self._side, rim : rim + self._side]
        if self._height != self._width:
            photo = cv2.resize(photo, (self._width, self._height), interpolation=cv2.INTER_AREA)
        photo = photo if self._code is None else cv2.cvtColor(photo, self._code)
        return photo.reshape(self._height, self._width, self._channels)


class SpectrumInput:
    key = "spectrum"

    @staticmethod
    def takes(kind: str, shape: Shape) -> bool:
        bands = [size for size in shape if size != 1]
        return kind in FLOATS and len(shape) <= 2 and len(bands) == 1 and bands[0] <= MAX_BANDS

    def __init__(self, kind: str, shape: Shape, queries: Queries) -> None:
        queries.forbid("the graph takes a spectrum", *_PHOTO_KEYS)
        self._type, self._shape = FLOATS[kind], [size if size == 1 else -1 for size in shape]
        bands = math.prod(shape)
        nm: Floats = np.zeros(0)
        keys = [key for key in _SPECTRUM_KEYS if key in queries.said.stated]
        if keys:
            queries.forbid(f"{keys[0]} gives the wavelengths already", *keys[1:])
            try:
                nm = _wavelengths(queries, bands)
            except BadInputError as error:
                queries.wrong[keys[0]] = error.mistakes[0]
        else:
            others = "list them as `wavelengths_nm = [...]`"
            if bands:
                others += f", or give the ends of {bands} evenly spaced as `range_nm = [900, 1700]`"
            meaning = f"a table whose header has the wavelengths; or {others}"
            queries.require("wavelengths_file", '"training.csv"', meaning)
        self._bands = bands or len(nm)
        self._order = slice(None, None, -1 if len(nm) and nm[0] > nm[-1] else 1)
        self.columns_nm: list[float] = nm.tolist()
        self.wavelengths_nm = sorted(self.columns_nm)

    def probes(self) -> Floats:
        """Without columns, if nothing says how many there are."""
        noise = np.random.default_rng(0).uniform(0.9, 1.1, (PROBES, self._bands))
        return np.asarray(noise * np.linspace(0.2, 0.8, PROBES)[:, None], np.float32)

    def tensor(self, spectra: Floats) -> Floats:
        ordered = np.ascontiguousarray(spectra[:, self._order], self._type)
        return ordered.reshape(len(spectra), *self._shape)


def _wavelengths(queries: Queries, bands: int) -> Floats:
    """In the graph's order."""
    said = queries.said
    nm: Any = said.wavelengths_nm
    if nm is None and said.range_nm:
        if not bands:
            raise BadInputError("the graph does not say how many; list them as `wavelengths_nm`")
        nm = np.linspace(said.range_nm[0], said.range_nm[1], bands)
    nm = np.array(_read_bands(Path(said.wavelengths_file or "")) if nm is None else nm)
    if bands and len(nm) != bands:
        hint = "; the first and last alone go in `range_nm`" * (len(nm) == 2)
        raise BadInputError(f"gives {len(nm)} wavelengths, but the graph takes {bands}{hint}")
    if not (np.all(np.diff(nm) > 0) or np.all(np.diff(nm) < 0)):
        raise BadInputError("the wavelengths must rise or fall throughout, as in training")
    return np.asarray(nm, np.float64)


def _read_bands(path: Path) -> Floats:
    """From a table's header, or a list; in the file's order."""

    def heads_bands(row: list[str]) -> bool:
        return is_header(row) and sum(wavelength_in(cell) is not None for cell in row) > 2

    if path.suffix.lower() == ".hdr":
        return read_wavelengths(path)
    try:
        table = read_table(path, heads_bands, "a table needs a column for each wavelength in nm")
    except BadInputError as no_table:
        try:
            return read_wavelengths(path)
        except BadInputError as no_list:
            why = dict.fromkeys([no_table.mistakes[0], no_list.mistakes[0]])
            raise BadInputError("; as a list: ".join(why)) from None
    columns = find_columns(table).bands
    return np.array(sorted(columns, key=columns.__getitem__))
