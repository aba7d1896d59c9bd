"""Reads a table as a data set: its spectra, or the files that it names, with their labels."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from sorter.core.errors import BadInputError
from sorter.sensing.columns import Columns, find_columns, find_target, plain_name, take_process
from sorter.sensing.cube_references import References
from sorter.sensing.cube_sets import header_of
from sorter.sensing.exports import axis_label
from sorter.sensing.file_sets import photo_mistakes, takes_masks, with_files, with_masks
from sorter.sensing.finding import Kind, kind_of, left_out, list_files, locate, main_kind, printable
from sorter.sensing.labels import read_labels, read_process, unit_in
from sorter.sensing.masks import NAMES_FILE
from sorter.sensing.rows import DataSet
from sorter.sensing.series import to_nm
from sorter.sensing.tables import Table, gathering, refuse
from sorter.sensing.wanted import Wanted

TABLE_NAMES = [
    stem + suffix for stem in ("spectra", "labels") for suffix in (".csv", ".tsv", ".xlsx", ".xlsm")
]


def read_rows(table: Table, wanted: Wanted) -> DataSet:
    columns, folder = find_columns(table, wanted.target, wanted.process), table.path.parent
    names = [] if columns.file is None else table.texts(columns.file)
    paired = bool(columns.bands and names)
    files = [] if paired and "photo" not in wanted.inputs else locate(folder, names)
    kind = "photos" if paired else main_kind([kind_of(file) for file in files], wanted.inputs)
    masks = table.texts(columns.others["mask"]) if "mask" in columns.others else []
    masked = any(masks) and bool(files) and takes_masks(kind, wanted)
    if masked:
        del columns.others["mask"]
    mistakes = list[str]()
    data = _described(table, columns, wanted, masked and all(masks), mistakes)
    if columns.bands and ("spectrum" in wanted.inputs or not paired):
        with gathering(mistakes):
            data = _with_spectra(data, table, columns)
    mask_files = locate(folder, masks)
    if masked and not mistakes and (data.labels is None or data.classes):
        with gathering(mistakes):
            paths = [file if cell else None for file, cell in zip(mask_files, masks, strict=True)]
            data = with_masks(data, folder, paths)
    if files and kind == "photos":
        data = replace(data, photos=files)
        mistakes += _photo_mistakes(table, columns, files, wanted.check_pixels)
    elif files:
        with gathering(mistakes):
            data = with_files(data, kind, files, wanted, one_each=True)
    if mistakes:
        raise BadInputError(*mistakes)
    return data.noting(*_unlisted(table.path, kind, files, mask_files)) if files else data


def _described(
    table: Table, columns: Columns, wanted: Wanted, all_masked: bool, mistakes: list[str]
) -> DataSet:
    """The rows with all but their readings."""
    path, target = table.path.absolute(), wanted.target
    name = path.parent.resolve().name if path.name.lower() in TABLE_NAMES else path.stem
    ids = [f"row {row + 1}" for row in range(len(table.rows))]
    if columns.file is not None:
        ids = [cell.replace("\\", "/") for cell in table.texts(columns.file)]
    naming, first = columns.id, min(columns.bands.values(), default=0)
    if naming is None and not wanted.labelled and axis_label(table.header, first):
        naming = first - 1  # under such a corner cell stand names, or else the labels
    if naming is not None:
        ids = [cell or other for cell, other in zip(table.texts(naming), ids, strict=True)]
    data = DataSet(printable(name), ids, ids)
    for gauge in wanted.process:
        with gathering(mistakes):
            column = take_process(table, columns, gauge, target)
            data.process[gauge] = np.array(read_process(table, column), np.float32)
    needless = all_masked and target in (None, "label") and "label" not in columns.others
    with gathering(mistakes if wanted.labelled and not needless else []):
        column = find_target(table, columns, target)
        labels = read_labels(table, column, wanted.classes)
        data = replace(data, target=plain_name(table.header[column]), labels=labels)
        ignored = tuple(table.header[other] for other in columns.others.values() if other != column)
        unit = "" if data.classes else unit_in(table.texts(column))
        data = replace(data, unit=unit, ignored=ignored)
    if columns.group is not None:
        groups = table.texts(columns.group)
        filled = [cell or own for cell, own in zip(groups, ids, strict=True)]
        data = replace(data, groups=filled, has_group_column=any(groups))
        allowed = "every row needs a group, or leave the column out"
        empty = [row for row, cell in enumerate(groups) if not cell]
        with gathering(mistakes if wanted.labelled and any(groups) else []):
            refuse([table.mistake(row, columns.group, allowed) for row in empty])
    return data


def _with_spectra(data: DataSet, table: Table, columns: Columns) -> DataSet:
    nm, places = np.array(list(columns.bands)), np.array(list(columns.bands.values()))
    label = axis_label(table.header, places.min())
    if label and plain_name(label) != data.target:
        nm = to_nm(table.path, nm, label)
    spectra = table.numbers(places[np.argsort(nm)].tolist()).astype(np.float32)
    return replace(data, wavelengths_nm=np.sort(nm), spectra=spectra)


def _photo_mistakes(table: Table, columns: Columns, photos: list[Path], pixels: bool) -> list[str]:
    assert columns.file is not None
    unread = photo_mistakes(photos, pixels)
    if columns.bands and unread and "photos" not in map(kind_of, photos):
        remedy = (
            "rename it to `id`"
            if columns.id is None
            else "rename it to `id` in place of the present one, or delete it"
        )
        allowed = f"this column is for each row's photo; if it only names spectra, {remedy}"
        unread = {min(unread): allowed}
    return [table.mistake(row, columns.file, why) for row, why in unread.items()]


def _unlisted(table: Path, kind: Kind, files: list[Path], masks: list[Path]) -> list[str]:
    """A folder's own table answers for all of it; another, for the folders that it draws on."""
    near = {Path(os.path.normpath(file.parent)) for file in files}
    every = [file for folder in sorted(near) for file in list_files(folder, deep=False)]
    if table.name.lower() in TABLE_NAMES:
        every += list_files(table.parent)
    listed = [table, *masks, *(map(header_of, files) if kind == "cubes" else files)]
    seen, references = set(map(os.path.abspath, listed)), References()
    names = {
        printable(os.path.relpath(file, table.parent))
        for file in every
        if os.path.abspath(file) not in seen  # noqa: PTH100 (links are not to be followed)
        if file.name.lower() not in (*TABLE_NAMES, NAMES_FILE) and kind_of(file) == kind
        if kind != "cubes" or (file == header_of(file) and file not in references)
    }
    return left_out(f"as {printable(table.name)} does not list them", sorted(names))
