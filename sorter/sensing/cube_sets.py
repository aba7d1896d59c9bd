"""Makes a data set's rows of cubes: each item's mean, or a sample of its pixels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sorter.core.errors import BadInputError
from sorter.sensing.arrays import Floats
from sorter.sensing.cube_references import References
from sorter.sensing.cubes import Scanned, ScannedItem, holds_reflectance
from sorter.sensing.envi import cube_beside, header_beside
from sorter.sensing.export_sets import Aligner
from sorter.sensing.masks import BACKGROUND, Mask
from sorter.sensing.rows import DataSet, digest
from sorter.sensing.tables import MAX_MISTAKES, gathering, refuse
from sorter.sensing.wanted import Wanted

ALL_PIXELS = 3000  # shared among the cubes, within these bounds
FEWEST_PIXELS, MOST_PIXELS = 16, 256


def header_of(file: Path) -> Path:
    return file if file.suffix.lower() == ".hdr" else header_beside(file) or file


def with_cubes(data: DataSet, files: Sequence[Path], wanted: Wanted) -> DataSet:
    """`data` has a row for each file."""
    sampled = wanted.pixels and bool(data.classes or data.masks)
    count = int(np.clip(ALL_PIXELS // len(files), FEWEST_PIXELS, MOST_PIXELS))
    references, aligner = References(), Aligner(wanted.bands)
    items, labels, mistakes = list[ScannedItem](), list[list[str]](), list[str]()
    for row, file in enumerate(files):
        if len(mistakes) >= MAX_MISTAKES:
            break
        with gathering(mistakes):
            items.append(_item(header_of(file), references, wanted))
            scanned = Scanned(items[-1])
            if data.masks and (mask := data.masks[row]):
                spectra, own = _marked(scanned, mask, count)
            else:
                spectra = scanned.pixels() if sampled else scanned.mean()[None]
                spectra = spectra[_sample(len(spectra), count)]
                own = [str(data.labels[row])] * len(spectra) if data.labels else []
            aligner.add(file, scanned.wavelengths_nm, spectra)
            labels.append(own)
    refuse(list(dict.fromkeys(mistakes)))  # a bad white fails each of its cubes alike
    origins = [digest(cube_beside(item.header) or item.header) for item in items]
    data = replace(data, cubes=items, origins=origins).noting(*_calibration(items))
    if sampled:
        data = data.in_parts([[str(n + 1) for n in range(len(own))] for own in labels])
        data = replace(data, labels=[label for own in labels for label in own])
        data = data.noting(f"{len(data)} pixels from {len(files)} cubes")
    return aligner.filled(data)


def _item(header: Path, references: References, wanted: Wanted) -> ScannedItem:
    if header in references:
        raise BadInputError(f"{header}: by its name this is a reference, not an item's cube")
    white = references.of(header, "white")
    if holds_reflectance(header, white):
        return ScannedItem(header, None, None, wanted.belt_reflectance)
    return ScannedItem(header, white, references.of(header, "dark"), wanted.belt_reflectance)


def _sample(size: int, count: int) -> list[int]:
    """The same on every run, so that `evaluate` scores the same pixels each time."""
    return sorted(np.random.default_rng(0).choice(size, min(size, count), replace=False).tolist())


def _marked(scanned: Scanned, mask: Mask, count: int) -> tuple[Floats, list[str]]:
    """As many of each class, since a defect is small. The line shows a model no background."""
    numbers, places, names = mask.numbers(scanned.shape), [], []
    present = [
        n for n in np.unique(numbers).tolist() if mask.names.get(n, BACKGROUND) != BACKGROUND
    ]
    for number in present:
        own = np.argwhere(numbers == number)
        places.append(own[_sample(len(own), max(count // len(present), 1))])
        names += [mask.names[number]] * len(places[-1])
    if places:
        spectra, sound = scanned.at(np.concatenate(places))
        if sound.any():
            return spectra, [name for name, kept in zip(names, sound, strict=True) if kept]
    raise BadInputError(f"{mask.path}: marks no pixel with a class, or only saturated ones")


def _calibration(items: Sequence[ScannedItem]) -> list[str]:
    """Says which references were taken, as a wrong one gives no error."""
    ways = dict[str, list[ScannedItem]]()
    for item in items:
        way = "white and dark" if item.dark else "a white but no dark" if item.white else ""
        ways.setdefault(way, []).append(item)
    return [
        f"{len(own)} of {len(items)} cubes "
        + (f"calibrated by {way}, the first by {own[0].white}" if way else "taken as reflectance")
        for way, own in ways.items()
    ]
