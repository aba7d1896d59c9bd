"""Brings the exports of a data set, a file for each scan, onto one set of wavelengths."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sorter.core.errors import BadInputError
from sorter.sensing.arrays import Floats
from sorter.sensing.exports import read_export
from sorter.sensing.photos import PHOTO_SUFFIXES
from sorter.sensing.series import Export, folded
from sorter.sensing.tables import MAX_MISTAKES, refuse

EXPORT_SUFFIXES = {
    ".txt", ".csv", ".tsv", ".dat", ".asc", ".prn", ".xlsx", ".xlsm", ".jdx", ".dx", ".jcamp",
    ".trt", ".ttt", ".tat", ".jaz", ".jazirrad", ".transmission", ".absorbance", ".scope",
}  # fmt: skip
MAX_VALUES = 2**27
_DRIFT_BANDS = 2  # as between two instruments of one model


def are_exports(files: Sequence[Path]) -> bool:
    suffixes = {file.suffix.lower() for file in files}
    return bool(suffixes & EXPORT_SUFFIXES) and not suffixes & PHOTO_SUFFIXES


def read_exports(files: Sequence[Path], one_each: bool) -> tuple[Floats, Floats, list[list[str]]]:
    """The first file's rising wavelengths, every spectrum at those, and each file's names."""
    first: Export | None = None
    spectra, names, mistakes = list[Floats](), list[list[str]](), list[str]()
    for file in files:
        try:
            export = read_export(file)
            if first is None:
                first, first_file, onto = export, file, export.rising()[0]
            if one_each and len(export.names) > 1:
                raise BadInputError(f"{file}: holds {len(export.names)} spectra for one label")
            if unlike := _unlike(export, first):
                raise BadInputError(f"{file}: {unlike[0]}, but {first_file} {unlike[1]}")
        except BadInputError as error:
            mistakes += error.mistakes
            if len(mistakes) >= MAX_MISTAKES:
                break
            continue
        nm, rows = export.rising()
        spectra += [np.interp(onto, nm, row).astype(np.float32) for row in rows]
        names.append(export.names)
        if len(spectra) * len(onto) > MAX_VALUES:
            raise BadInputError(f"{file}: the data set is too large: at most {MAX_VALUES:,} values")
    refuse(mistakes)
    return onto, np.array(spectra), names


def _unlike(export: Export, first: Export) -> list[str]:
    """What to say of each, if the two cannot be in one data set."""
    pair = (export, first)
    if export.columns and first.columns and folded(export.names[0]) != folded(first.names[0]):
        return [f"holds {one.names[0]!r}" for one in pair]
    ends = np.array([np.sort(one.wavelengths_nm)[[0, -1]] for one in pair])
    step = np.ptp(ends[1]) / (len(first.wavelengths_nm) - 1)
    if np.abs(ends[0] - ends[1]).max() > _DRIFT_BANDS * step:
        return [f"covers {low:g} to {high:g} nm" for low, high in ends]
    return []
