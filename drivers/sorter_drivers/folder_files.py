"""Turns one file of a watched folder into readings."""

import hashlib
import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sorter.core.errors import BadInputError
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.exports import read_export
from sorter.sensing.photos import read_photo
from sorter.sensing.scaling import covers

MAX_SPECTRA = 20_000
MAX_REASON = 300


class Reading(NamedTuple):
    source: str
    data: Pixels | Floats
    digest: bytes


class Content(NamedTuple):
    readings: list[Reading]
    fault: str = ""  # why there are none
    ended: bool = True


def printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def load(
    root: Path, name: str, range_nm: tuple[float, float] | None, column: str | None
) -> Content:
    """A photo, unless there is a range."""
    path = root / name
    try:
        if path.is_dir():
            return Content([], "the folder cannot be listed")
        if range_nm is None:
            photo = read_photo(path)
            return Content([Reading(printable(name), photo, _digest(photo.tobytes()))])
        return _spectra(path, printable(name), range_nm, column)
    except BadInputError as error:
        fault = error.mistakes[0].removeprefix(f"{path}: ")
    except Exception as error:  # were it to end the process, this file would stop all later ones
        fault = f"cannot be read: {error!r}"
    return Content([], fault.encode(errors="backslashreplace").decode()[:MAX_REASON])


def _spectra(path: Path, name: str, range_nm: tuple[float, float], column: str | None) -> Content:
    export = read_export(path, column)
    nm, spectra = export.rising()
    low, high = range_nm
    # Often the only sign that a file is unfinished.
    if not covers((nm[0], nm[-1]), np.linspace(low, high, len(nm))):
        return Content([], f"covers {nm[0]:g} to {nm[-1]:g} nm, not range_nm {low:g} to {high:g}")
    if len(spectra) > MAX_SPECTRA:
        return Content([], f"holds {len(spectra):,} spectra: at most {MAX_SPECTRA:,}")
    readings, repeats = [], Counter[bytes]()
    for label, values in zip(export.names, spectra, strict=True):
        # Of the range alone: a file that goes on growing beyond it is the same reading.
        digest = _digest(values[(low <= nm) & (nm <= high)].tobytes())
        repeats[digest] += 1
        source = name if export.columns and len(spectra) == 1 else f"{name}#{label[:100]}"
        readings.append(Reading(source, np.array([nm, values]), digest + b"%d" % repeats[digest]))
    return Content(readings, ended=export.ended)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:12]
