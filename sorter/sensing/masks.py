"""Reads masks, which give each pixel of a picture or a cube a class number, and names those."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ImageOps

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.arrays import Pixels
from sorter.sensing.finding import locate
from sorter.sensing.labels import misspelt
from sorter.sensing.photos import opened
from sorter.sensing.tables import MAX_MISTAKES, gathering, read_text, refuse

NAMES_FILE = "classes.txt"
BACKGROUND = "background"
_VOID = 255  # as segmentation tools mark what nobody labelled
_NO_CLASS = "-"
_REMEDY = f"list the classes in {NAMES_FILE}, a line for each number from 0"


class Mask(NamedTuple):
    path: Path
    names: dict[int, str]  # by number; any other number has no class

    def numbers(self, shape: Sequence[int]) -> Pixels:
        """For a picture of these rows and columns."""
        numbers = _read(self.path)
        if numbers.shape != tuple(shape):
            allowed = f"must be its picture's, {shape[1]} x {shape[0]}"
            raise BadInputError(mistake(self.path, "size", numbers.shape[::-1], allowed))
        return numbers


def named_masks(
    folder: Path, paths: Sequence[Path | None], labels: Sequence[str] | None
) -> tuple[list[Mask | None], str]:
    """With a note of what their numbers mean: by the folder's list, or else by the labels."""
    areas, mistakes = dict[int, Pixels](), list[str]()
    for row, path in enumerate(paths):
        if path and len(mistakes) < MAX_MISTAKES:
            with gathering(mistakes):
                areas[row] = np.bincount(_read(path).ravel(), minlength=_VOID + 1)
    refuse(mistakes)
    used = {int(number) for area in areas.values() for number in np.flatnonzero(area)}
    (file,) = locate(folder, [NAMES_FILE])
    if file.is_file():
        names, source = _listed(file), f"by {file.name}"
    elif labels is None:
        raise BadInputError(f"{folder}: nothing names the masks' numbers: {_REMEDY}")
    elif len(marked := used - {0}) == 1:
        own = [{0: BACKGROUND, max(marked): label} for label in labels]
        masks = [
            Mask(path, names) if path else None for path, names in zip(paths, own, strict=True)
        ]
        return masks, f"masks: 0 is {BACKGROUND}, {max(marked)} is each picture's label"
    else:
        names, source = _by_labels(paths, areas, labels), "by the labels"
    if unnamed := used - {*names, _VOID}:
        first = next(paths[row] for row, area in areas.items() if area[min(unnamed)])
        raise BadInputError(mistake(first, "number", min(unnamed), f"has no name: {_REMEDY}"))
    names = {number: name for number, name in sorted(names.items()) if name != _NO_CLASS}
    told = ", ".join(f"{number} is {name!r}" for number, name in names.items())
    return [Mask(path, names) if path else None for path in paths], f"masks, {source}: {told}"


def _listed(file: Path) -> dict[int, str]:
    names = [line.strip() for line in read_text(file, 2**16).rstrip().splitlines()]
    # An empty line may be a gap in the numbers or only spacing, which would shift every name.
    wrong = misspelt(names) | {"": f"name a class, or write {_NO_CLASS} for a number with none"}
    refuse([mistake(file, f"line {n}", c, wrong[c]) for n, c in enumerate(names, 1) if c in wrong])
    return dict(enumerate(names))


def _by_labels(
    paths: Sequence[Path | None], areas: dict[int, Pixels], labels: Sequence[str]
) -> dict[int, str]:
    """A picture's label names its mask's commonest number but 0, if all pictures agree on that."""
    names, numbers = {0: BACKGROUND}, dict[str, int]()
    for row, area in areas.items():
        if area[1:_VOID].any():
            number, label = int(area[1:_VOID].argmax()) + 1, labels[row]
            if (names.setdefault(number, label), numbers.setdefault(label, number)) != (
                label,
                number,
            ):
                allowed = f"its label {label!r} goes with another in other pictures; {_REMEDY}"
                raise BadInputError(mistake(paths[row], "commonest number", number, allowed))
    return names


def _read(path: Path) -> Pixels:
    with opened(path) as image:
        is_lossy, numbers = image.format == "JPEG", np.asarray(ImageOps.exif_transpose(image))
    planes = np.atleast_3d(numbers)[..., : 3 if numbers.shape[2:] > (2,) else 1]
    is_grey = (planes == planes[..., :1]).all()
    if is_lossy or not is_grey or not 0 <= planes.min() <= planes.max() <= _VOID:
        raise BadInputError(
            f"{path}: a mask holds class numbers from 0 to {_VOID}: save a grey or palette PNG"
        )
    return planes[..., 0].astype(np.uint8)
