"""Reads a folder with no table as a data set: class folders, or images/ with masks/."""

import re
from dataclasses import replace
from pathlib import Path

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.cube_references import References
from sorter.sensing.file_sets import takes_masks, with_files, with_masks
from sorter.sensing.finding import (
    Kind,
    kind_of,
    left_out,
    list_files,
    main_kind,
    name_in,
    printable,
)
from sorter.sensing.labels import misspelt
from sorter.sensing.masks import NAMES_FILE
from sorter.sensing.photos import is_sidecar
from sorter.sensing.rows import DataSet
from sorter.sensing.tables import gathering, refuse
from sorter.sensing.wanted import Wanted

FORMS = "a data set is a folder of class folders, a folder with labels.csv, or a table of spectra"
_SPLIT_FOLDER = re.compile(
    r"(train(ing)?|val(id(at(e|ion))?)?|test(ing)?|dev|eval(uation)?|hold.?out)"
    r"[\W_]*(set|data|images)?\d*",
    re.IGNORECASE,
)


def read_folder(folder: Path, wanted: Wanted) -> DataSet:
    every = list_files(folder)
    tops = {file: file.relative_to(folder).parts[0].lower() for file in every}
    has_masks = {tops[file] for file in every if file.parent != folder} == {"images", "masks"}
    masks = [file for file in every if has_masks and tops[file] == "masks"]
    kinds = {file: kind_of(file) for file in every if not (has_masks and tops[file] != "images")}
    kind = main_kind(list(kinds.values()), wanted.inputs)
    files, strays = _sorted_out(kinds, kind)
    if not files:
        lacking = "no photos or spectra, and no labels.csv or spectra.csv"
        raise BadInputError(f"{folder}: {lacking}: {FORMS}")
    ids = [name_in(folder, file) for file in files]
    # What lies beside the class folders, if it is no reading at all, is about the data set.
    named = [name_in(folder, file) for file in strays if file.parent != folder or kinds[file]]
    data = DataSet(printable(folder.resolve().name), ids, ids)
    data = data.noting(*left_out(f"as they are not {kind}", named))
    if has_masks and takes_masks(kind, wanted):
        data, unclear = with_masks(data, folder, _paired(files, masks)), []
    elif has_masks:
        unclear = [
            f"{folder}: has masks but no labels: use --tile-px and {NAMES_FILE}, or labels.csv"
        ]
    else:
        labels = [name.partition("/")[0] for name in ids]
        unclear = _unclear(folder, ids, labels, wanted)
        data = data if unclear else replace(data, target=wanted.target or "label", labels=labels)
    mistakes = unclear * wanted.labelled
    with gathering(mistakes):
        data = with_files(data, kind, files, wanted)
    refuse(mistakes)
    return data


def _sorted_out(kinds: dict[Path, Kind | None], kind: Kind) -> tuple[list[Path], list[Path]]:
    """The readings, and the files of other kinds. One of no known kind may be a reading."""
    references, files, strays = References(), list[Path](), list[Path]()
    for file, own in kinds.items():
        if own == kind == "cubes":
            files += [file] * (file.suffix.lower() == ".hdr" and file not in references)
        elif own == kind or not (own or kind == "cubes" or is_sidecar(file.name, kind == "photos")):
            files.append(file)
        else:
            strays.append(file)
    return files, strays


def _paired(files: list[Path], masks: list[Path]) -> list[Path | None]:
    by_stem = dict[str, list[Path]]()
    for mask in masks:
        by_stem.setdefault(printable(mask.stem).casefold(), []).append(mask)
    found = [by_stem.get(printable(file.stem).casefold(), []) for file in files]
    refuse(
        [
            f"{file}: needs one mask of its name in masks/, and has {len(own)}"
            for file, own in zip(files, found, strict=True)
            if len(own) != 1
        ]
    )
    return [own[0] for own in found]


def _unclear(folder: Path, ids: list[str], labels: list[str], wanted: Wanted) -> list[str]:
    unclear = [
        f"{folder / name}: has no label: move it into a class folder, or add labels.csv"
        for name in ids
        if "/" not in name
    ]
    unclear += [mistake(folder, "folder", name, why) for name, why in misspelt(labels).items()]
    splits = set(filter(_SPLIT_FOLDER.fullmatch, labels))
    if len(splits) >= min(2, len(set(labels))):  # one among others may be a class, such as `valid`
        allowed = "these are splits, not classes; name one of them as the data set"
        unclear.append(mistake(folder, "folders", sorted(set(labels)), allowed))
    if wanted.classes is False:
        allowed = "class folders give no numbers; add labels.csv with this column"
        unclear.append(mistake(folder, "target", wanted.target, allowed))
    return unclear
