"""Brings the files of a data set, one for each scan, onto one set of wavelengths."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sorter.core.errors import BadInputError
from sorter.sensing.arrays import Floats
from sorter.sensing.exports import read_export
from sorter.sensing.rows import DataSet
from sorter.sensing.scaling import resample
from sorter.sensing.series import quantity_in
from sorter.sensing.tables import MAX_MISTAKES, gathering, refuse
from sorter.sensing.wanted import Bands, Wanted

MAX_VALUES = 2**27
_DRIFT_BANDS = 2  # as between two instruments of one model


class Aligner:
    """Collects spectra at a model's wavelengths, or else at the first file's."""

    def __init__(self, bands: Bands | None) -> None:
        self._bands, self._spectra = bands, list[Floats]()
        self._first: tuple[Path, Floats] | None = None

    def add(self, file: Path, rising_nm: Floats, spectra: Floats) -> None:
        onto = self._bands.wavelengths_nm if self._bands else rising_nm
        first, onto = self._first = self._first or (file, onto)
        if self._bands:
            why = self._bands.missing(rising_nm)
        else:
            ends = np.array([rising_nm[[0, -1]], onto[[0, -1]]])
            own, other = (f"covers {low:g} to {high:g} nm" for low, high in ends)
            drifts = np.abs(ends[0] - ends[1]).max() > _DRIFT_BANDS * np.diff(onto).mean()
            why = f"{own}, but {first} {other}" if drifts else None
        if why:
            raise BadInputError(f"{file}: {why}")
        if (len(self._spectra) + len(spectra)) * len(onto) > MAX_VALUES:
            raise BadInputError(f"{file}: the data set is too large: at most {MAX_VALUES:,} values")
        self._spectra += [resample(rising_nm, row, onto) for row in spectra]

    def filled(self, data: DataSet) -> DataSet:
        assert self._first
        return replace(data, wavelengths_nm=self._first[1], spectra=np.array(self._spectra))


def with_exports(data: DataSet, files: Sequence[Path], wanted: Wanted, one_each: bool) -> DataSet:
    """`data` has a row for each file. The spectra of one file are a group."""
    aligner, names, mistakes = Aligner(wanted.bands), list[list[str]](), list[str]()
    first: tuple[Path, str] | None = None  # to name the column that it holds
    for file in files:
        if len(mistakes) >= MAX_MISTAKES:
            break
        with gathering(mistakes):
            export = read_export(file, wanted.column)
            if one_each and len(export.names) > 1:
                raise BadInputError(f"{file}: holds {len(export.names)} spectra for one label")
            if export.columns:
                other, held = first = first or (file, export.names[0])
                if quantity_in(own := export.names[0]) != quantity_in(held):
                    raise BadInputError(f"{file}: holds {own!r}, but {other} holds {held!r}")
            aligner.add(file, *export.rising())
            names.append(export.names)
    refuse(mistakes)
    ids = [
        f"{file}#{name}" if len(held) > 1 else file
        for file, held in zip(data.ids, names, strict=True)
        for name in held
    ]
    rows = data.subset(row for row, held in enumerate(names) for _ in held)
    return aligner.filled(replace(rows, ids=ids))
