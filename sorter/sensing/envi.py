"""Reads ENVI headers and cubes, and the list of band centres in a camera's calibration pack."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.arrays import HIGHEST_NM, LOWEST_NM, MAX_BANDS, Floats
from sorter.sensing.band_ends import nearly_wavelength
from sorter.sensing.tables import is_number, read_text

MAX_HEADER_BYTES = 8 * 2**20
CUBE_SUFFIXES = ("", ".raw", ".img", ".dat", ".bil", ".bip", ".bsq", ".cube", ".float", ".sli")
_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_AXES = {"bil": "lbs", "bip": "lsb", "bsq": "bls"}  # as stored: lines, bands, samples
_NM_PER_UNIT = {"": 1, "unknown": 1, "nm": 1, "nanometer": 1, "nanometre": 1} | dict.fromkeys(
    ("um", "μm", "micrometer", "micrometre", "micron"), 1000
)
_FIELD = re.compile(r"^([^=\n]*)=(?:\s*\{([^}]*)(\}?)|(.*))", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Header:
    samples: int
    lines: int
    bands: int
    interleave: str
    data_type: int  # ENVI's code
    wavelengths_nm: Floats | None  # in file order; a spectral library's run along its samples
    fields: dict[str, str]


class Cube(NamedTuple):
    data: NDArray[Any]  # lines x bands x samples, mapped from the file
    wavelengths_nm: Floats  # in file order


def read_wavelengths(path: Path) -> Floats:
    """Band centres in file order, from an ENVI header or a list with a band on each line."""
    lines = _lines(path)
    if path.suffix.lower() == ".hdr" or _is_envi(lines):
        return _required(path, _header(path, lines))
    cells = [re.split(r"[\s;|]+", line.replace('"', ""))[0] for line in lines]
    # Beside a decimal point, a comma can only be a separator.
    cells = [cell.partition(",")[0] if "." in cell else cell.rstrip(",") for cell in cells]
    cells = [cell for cell in cells if cell]
    numbers = (n for n, cell in enumerate(cells) if is_number(cell) or nearly_wavelength(cell))
    first = next(numbers, len(cells))
    if not 2 <= (count := len(cells) - first) <= MAX_BANDS:
        allowed = f"from 2 to {MAX_BANDS}, in an ENVI header or each at the start of its own line"
        raise BadInputError(mistake(path, "wavelengths", count, allowed))
    return _in_nm(path, cells[first:], 1, "each line starts with one")


def read_header(path: Path) -> Header:
    return _header(path, _lines(path))


def read_cube(header: Path) -> Cube:
    described = read_header(header)
    return Cube(map_cube(header, described), _required(header, described))


def map_cube(path: Path, header: Header) -> NDArray[Any]:
    """Lines x bands x samples, from the data file beside the header at `path`."""
    if (file := cube_beside(path)) is None:
        suffixes = ", ".join(CUBE_SUFFIXES[1:])
        raise BadInputError(f"{path}: no data beside it, named {path.stem} or that with {suffixes}")
    for key in ("file compression", "major frame offsets", "minor frame offsets"):
        if header.fields.get(key, "").strip("0, \n"):
            raise BadInputError(mistake(path, key, header.fields[key], "only 0 can be read"))
    if header.data_type not in _TYPES:
        raise BadInputError(mistake(path, "data type", header.data_type, f"one of {[*_TYPES]}"))
    fields = {"byte order": "0", "header offset": "0"} | header.fields
    order, offset = _whole(path, fields, "byte order", 0, 1), _whole(path, fields, "header offset")
    kind = np.dtype("<>"[order] + _TYPES[header.data_type])
    axes = _AXES[header.interleave]
    shape = [{"l": header.lines, "b": header.bands, "s": header.samples}[axis] for axis in axes]
    try:
        if (size := file.stat().st_size) < (needed := offset + math.prod(shape) * kind.itemsize):
            raise BadInputError(mistake(file, "size", size, f"cut short: {needed} by its header"))
        data = np.memmap(file, kind, "r", offset, tuple(shape))
    except OSError as error:
        raise BadInputError(f"{file}: cannot read the cube: {error.strerror}") from None
    return data.transpose([axes.index(axis) for axis in ("lsb" if _is_library(fields) else "lbs")])


def cube_beside(header: Path) -> Path | None:
    return _beside(header, [header.stem + suffix for suffix in CUBE_SUFFIXES])


def header_beside(cube: Path) -> Path | None:
    stems = [cube.name, cube.stem] if cube.suffix.lower() in CUBE_SUFFIXES else [cube.name]
    return _beside(cube, [f"{stem}.hdr" for stem in stems])


def _beside(path: Path, names: list[str]) -> Path | None:
    spellings = [
        path.with_name(spelling)
        for name in names
        for spelling in (name, Path(name).stem + Path(name).suffix.upper())
    ]
    return next((other for other in spellings if other != path and other.is_file()), None)


def _lines(path: Path) -> list[str]:
    lines = (line.strip() for line in read_text(path, MAX_HEADER_BYTES, padded=True).splitlines())
    return [line for line in lines if line and not line.startswith(";")]


def _is_envi(lines: list[str]) -> bool:
    return bool(lines) and lines[0].upper().startswith("ENVI")


def _is_library(fields: dict[str, str]) -> bool:
    return "spectral library" in fields.get("file type", "").casefold()


def _header(path: Path, lines: list[str]) -> Header:
    if not _is_envi(lines):
        raise BadInputError(mistake(path, "first line", "".join(lines[:1]), "must be ENVI"))
    fields = {}
    for field in _FIELD.finditer("\n".join(lines[1:])):
        key, listed, closed, plain = field.groups()
        key = " ".join(key.casefold().split())
        if listed is not None and not closed:
            raise BadInputError(f"{path}: the {{ of {key} is never closed: the file is cut short")
        fields[key] = (plain if listed is None else listed).strip()
    samples, count, bands, data_type = (
        _whole(path, fields, key, 1) for key in ("samples", "lines", "bands", "data type")
    )
    if (interleave := fields.get("interleave", "").lower()) not in _AXES:
        raise BadInputError(mistake(path, "interleave", interleave, "must be bil, bip or bsq"))
    if (listed := samples if _is_library(fields) else bands) > MAX_BANDS:
        raise BadInputError(mistake(path, "bands", listed, f"at most {MAX_BANDS:,}"))
    wavelengths = _listed_nm(path, fields, listed)
    return Header(samples, count, bands, interleave, data_type, wavelengths, fields)


def _whole(path: Path, fields: dict[str, str], key: str, least: int = 0, most: int = 2**40) -> int:
    value = fields.get(key, "")
    if not re.fullmatch(r"\d{1,13}", value) or not least <= int(value) <= most:
        raise BadInputError(mistake(path, key, value, f"a whole number from {least} to {most}"))
    return int(value)


def _listed_nm(path: Path, fields: dict[str, str], bands: int) -> Floats | None:
    listed, unit = fields.get("wavelength"), fields.get("wavelength units", "")
    if not listed or unit.casefold() == "index":
        return None
    if (factor := _NM_PER_UNIT.get(unit.casefold().removesuffix("s"))) is None:
        raise BadInputError(mistake(path, "wavelength units", unit, "nanometers or micrometers"))
    cells = re.findall(r"[^\s,;]+", listed)
    if len(cells) != bands and "." not in listed:  # decimal commas
        cells = re.findall(r"[^\s,;]+(?:,\d+)?", listed)
    if len(cells) != bands:
        raise BadInputError(mistake(path, "wavelengths", len(cells), f"there are {bands} bands"))
    return _in_nm(path, cells, factor, "for micrometres, write `wavelength units = um`")


def _in_nm(path: Path, cells: list[str], factor: int, hint: str) -> Floats:
    wavelengths = []
    for band, cell in enumerate(cells):
        nm = float(cell.replace(",", ".").replace("−", "-")) * factor if is_number(cell) else 0
        if not LOWEST_NM <= nm <= HIGHEST_NM:
            allowed = f"a wavelength is from {LOWEST_NM} to {HIGHEST_NM} nm; {hint}"
            raise BadInputError(mistake(path, f"band {band + 1}", cell, allowed))
        wavelengths.append(round(nm, 9))
    return np.array(wavelengths)


def _required(path: Path, header: Header) -> Floats:
    if header.wavelengths_nm is None:
        raise BadInputError(f"{path}: lists no wavelengths: it needs `wavelength = {{...}}`")
    return header.wavelengths_nm
