"""Gives a data set's rows their readings from files: photos, exports or cubes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sorter.core.errors import BadInputError
from sorter.sensing.cube_sets import with_cubes
from sorter.sensing.export_sets import with_exports
from sorter.sensing.finding import Kind
from sorter.sensing.masks import named_masks
from sorter.sensing.photos import check_photo
from sorter.sensing.rows import DataSet
from sorter.sensing.tables import MAX_MISTAKES, refuse
from sorter.sensing.wanted import Wanted


def with_files(
    data: DataSet, kind: Kind, files: Sequence[Path], wanted: Wanted, one_each: bool = False
) -> DataSet:
    """`data` has a row for each file."""
    if kind == "cubes":
        return with_cubes(data, files, wanted)
    if kind == "exports":
        return with_exports(data, files, wanted, one_each)
    refuse(list(photo_mistakes(files, wanted.check_pixels).values()))
    return replace(data, photos=files)


def takes_masks(kind: Kind, wanted: Wanted) -> bool:
    return {"photos": wanted.masks, "cubes": wanted.pixels}.get(kind, False)


def with_masks(data: DataSet, folder: Path, paths: Sequence[Path | None]) -> DataSet:
    labels = None if data.labels is None else [str(label) for label in data.labels]
    masks, note = named_masks(folder, paths, labels)
    return replace(data, masks=masks, target=data.target or "label").noting(note)


def photo_mistakes(photos: Sequence[Path], pixels: bool = True) -> dict[int, str]:
    """By row. Stops at a screenful, so that a wrong folder is refused quickly."""
    mistakes, checked = dict[int, str](), set[Path]()
    for row, photo in enumerate(photos):
        try:
            if photo not in checked:
                check_photo(photo, pixels)
                checked.add(photo)
        except BadInputError as error:
            mistakes[row] = str(error)
            if len(mistakes) == MAX_MISTAKES:
                mistakes[row] += " (later photos were not checked)"
                break
    return mistakes
