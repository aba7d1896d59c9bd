"""Data sets: photos, spectra or pairs of both, with their labels and groups."""

import hashlib
import itertools
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.columns import (
    HEADER_NEEDS,
    find_columns,
    find_target,
    is_header,
    plain_name,
    take_process,
)
from sorter.sensing.export_sets import are_exports, read_exports
from sorter.sensing.exports import export_text, runs_down
from sorter.sensing.labels import Labels, misspelt, read_labels, unit_in
from sorter.sensing.photos import (
    PHOTO_SUFFIXES,
    check_photo,
    find_photos,
    find_readings,
    read_photo,
)
from sorter.sensing.tables import MAX_MISTAKES, MAX_ROWS, Table, parse_table, refuse
from sorter.sensing.workbooks import WORKBOOK_SUFFIXES, read_sheets

_TABLE_NAMES = ("spectra.csv", "labels.csv")
_SPLIT_FOLDER = re.compile(
    r"(train(ing)?|val(id(at(e|ion))?)?|test(ing)?|dev|eval(uation)?|hold.?out)"
    r"[\W_]*(set|data|images)?\d*",
    re.IGNORECASE,
)
_FORMS = "a data set is a folder of class folders, a folder with labels.csv, or a table of spectra"


@dataclass(frozen=True, eq=False)
class DataSet:
    name: str
    ids: list[str]
    groups: list[str]
    target: str | None = None
    labels: Labels | None = None
    wavelengths_nm: Floats | None = None  # rising
    spectra: Floats | None = None  # rows x bands
    photos: Sequence[Path | Pixels] | None = None
    unit: str = ""  # if the target's cells carry one
    has_group_column: bool = False
    ignored: tuple[str, ...] = ()  # the table's columns that serve no purpose
    process: dict[str, Floats] = field(default_factory=dict)  # numbers known beside the readings
    tile_px: int | None = None  # its photos are tiles of this side, cut from larger pictures

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def has_photos(self) -> bool:
        return self.photos is not None

    @property
    def grouped(self) -> bool:
        """Whether the data says which rows belong together."""
        return self.has_group_column or len(set(self.groups)) < len(self)

    @property
    def inputs(self) -> tuple[str, ...]:
        given = {"photo": self.photos, "spectrum": self.spectra}
        return tuple(name for name, rows in given.items() if rows is not None)

    @property
    def classes(self) -> list[str] | None:
        """In order of name; None for a numeric target."""
        return sorted({label for label in self.labels or [] if isinstance(label, str)}) or None

    def photo(self, row: int) -> Pixels:
        assert self.photos is not None
        photo = self.photos[row]
        return read_photo(photo) if isinstance(photo, Path) else photo

    def spectrum(self, row: int) -> tuple[Floats, Floats]:
        assert self.wavelengths_nm is not None and self.spectra is not None
        return self.wavelengths_nm, self.spectra[row]

    def fingerprint(self, row: int) -> str:
        """A digest of the row's photo and spectrum, whatever its name, place and label."""
        digest = hashlib.sha256()
        if self.photos is not None:
            photo = self.photos[row]
            digest.update(photo.read_bytes() if isinstance(photo, Path) else photo.tobytes())
        if self.spectra is not None:
            digest.update(self.spectra[row].astype("<f4").tobytes())
        return digest.hexdigest()[:12]

    def subset(self, indices: Iterable[int]) -> "DataSet":
        rows = list(indices)

        def pick(column: Sequence[Any] | None) -> Any:
            return None if column is None else [column[row] for row in rows]

        return replace(
            self,
            ids=pick(self.ids),
            groups=pick(self.groups),
            labels=pick(self.labels),
            photos=pick(self.photos),
            spectra=None if self.spectra is None else self.spectra[rows],
            process={name: values[rows] for name, values in self.process.items()},
        )

    def only(self, *inputs: str) -> "DataSet":
        """The same rows as a model with these inputs sees, and fingerprints, them."""
        kept = self if "photo" in inputs else replace(self, photos=None)
        return kept if "spectrum" in inputs else replace(kept, wavelengths_nm=None, spectra=None)


def read_data_set(
    path: Path,
    target: str | None = None,
    *,
    labelled: bool = True,
    classes: bool | None = None,
    inputs: Sequence[str] = ("photo", "spectrum"),
    process: Sequence[str] = (),
) -> DataSet:
    """Read and check a data set in any of its forms.

    Unless `labelled`, labels that are missing or unclear give None instead of an error.
    `classes` forces the target to be classes or numbers, for a caller whose model settles that.
    Of a table of pairs, only `inputs` are read. `process` names columns of process inputs.
    """
    data = _read(path, target, labelled, classes, inputs, process)
    if process and not data.process:
        allowed = "must be columns of a table; add labels.csv with `file` and these"
        raise BadInputError(mistake(path, "process inputs", list(process), allowed))
    return data


def _read(
    path: Path,
    target: str | None,
    labelled: bool,
    classes: bool | None,
    inputs: Sequence[str],
    process: Sequence[str],
) -> DataSet:
    try:
        if path.is_dir():
            files = {file.name.lower(): file for file in path.iterdir() if file.is_file()}
            table = next((files[name] for name in _TABLE_NAMES if name in files), None)
            if table is None:
                return _read_folder(path, target, labelled, classes)
            path = table
        elif not path.is_file():
            raise BadInputError(f"{path}: no such file or folder: {_FORMS}")
    except OSError as error:
        raise BadInputError(f"{path}: cannot read the data set: {error.strerror}") from None
    is_photo = path.suffix.lower() in PHOTO_SUFFIXES
    if not is_photo and not runs_down(text := _table_text(path)):
        rows = parse_table(path, text, is_header, HEADER_NEEDS)
        return _read_rows(rows, target, labelled, classes, inputs, process)
    if labelled:
        what = "one photo has" if is_photo else "a file with a row for each wavelength has"
        raise BadInputError(f"{path}: {what} no label: {_FORMS}")
    data = DataSet(_text(path.stem), [_text(path.name)], [_text(path.name)])
    if not is_photo:
        return _with_exports(data, [path])
    check_photo(path)
    return replace(data, photos=[path])


def _table_text(path: Path) -> str:
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return export_text(path)
    sheets = {name: text for name, text in read_sheets(path).items() if text.strip(", \r\n")}
    if len(sheets) != 1:
        raise BadInputError(mistake(path, "sheets", list(sheets), "just one must be filled"))
    return sheets.popitem()[1]


def _with_exports(data: DataSet, files: list[Path], one_each: bool = False) -> DataSet:
    """`data` has a row for each file. The spectra of one file are a group."""
    wavelengths, spectra, names = read_exports(files, one_each)
    ids = [
        f"{file}#{name}" if len(own) > 1 else file
        for file, own in zip(data.ids, names, strict=True)
        for name in own
    ]
    rows = data.subset(row for row, own in enumerate(names) for _ in own)
    return replace(rows, ids=ids, wavelengths_nm=wavelengths, spectra=spectra)


def _read_folder(folder: Path, target: str | None, labelled: bool, classes: bool | None) -> DataSet:
    files = list(itertools.islice(find_readings(folder, photos=False), MAX_ROWS + 1))
    if not (exported := are_exports(files)):
        files = list(itertools.islice(find_photos(folder), MAX_ROWS + 1))
    if not 0 < len(files) <= MAX_ROWS:
        found = f"more than {MAX_ROWS:,}" if files else "no"
        lacking = f"{found} photos or spectra, and no labels.csv or spectra.csv"
        raise BadInputError(f"{folder}: {lacking}: {_FORMS}")
    ids = [_text(file.relative_to(folder).as_posix()) for file in files]
    labels = [name.partition("/")[0] for name in ids]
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
    if classes is False:
        allowed = "class folders give no numbers; add labels.csv with this column"
        unclear.append(mistake(folder, "target", target, allowed))
    refuse(unclear * labelled + ([] if exported else list(_photo_mistakes(files).values())))
    data = DataSet(_text(folder.resolve().name), ids, ids)
    data = data if unclear else replace(data, target=target or "label", labels=labels)
    return _with_exports(data, files) if exported else replace(data, photos=files)


def _read_rows(
    table: Table,
    target: str | None,
    labelled: bool,
    classes: bool | None,
    inputs: Sequence[str],
    process: Sequence[str],
) -> DataSet:
    columns = find_columns(table, target)
    paired = bool(columns.bands) and columns.file is not None
    path = table.path.absolute()
    name = path.parent.resolve().name if path.name.lower() in _TABLE_NAMES else path.stem
    ids = [f"row {row + 1}" for row in range(len(table.rows))]
    if columns.file is not None:
        ids = [cell.replace("\\", "/") for cell in table.texts(columns.file)]
    files = ids
    if columns.id is not None:
        ids = [cell or other for cell, other in zip(table.texts(columns.id), ids, strict=True)]
    data = DataSet(_text(name), ids, ids)
    mistakes = list[str]()
    for gauge in process:
        with _gathering(mistakes):
            column = take_process(table, columns, gauge, target)
            data.process[gauge] = table.numbers([column])[:, 0].astype(np.float32)
    with _gathering(mistakes if labelled else []):
        column = find_target(table, columns, target)
        labels = read_labels(table, column, classes)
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
        with _gathering(mistakes if labelled and any(groups) else []):
            refuse([table.mistake(row, columns.group, allowed) for row in empty])
    if columns.bands and ("spectrum" in inputs or not paired):
        with _gathering(mistakes):
            spectra = table.numbers(list(columns.bands.values())).astype(np.float32)
            data = replace(data, wavelengths_nm=np.array(list(columns.bands)), spectra=spectra)
    photos = [] if columns.file is None else [_locate(table.path.parent, file) for file in files]
    if not paired and are_exports(photos):
        with _gathering(mistakes):
            data = _with_exports(data, photos, one_each=True)
    elif columns.file is not None and ("photo" in inputs or not paired):
        data = replace(data, photos=photos)
        unread = _photo_mistakes(photos)
        if paired and unread and not any(p.suffix.lower() in PHOTO_SUFFIXES for p in photos):
            remedy = (
                "rename it to `id`"
                if columns.id is None
                else "rename it to `id` in place of the present one, or delete it"
            )
            allowed = f"this column is for each row's photo; if it only names spectra, {remedy}"
            unread = {min(unread): allowed}
        mistakes += [table.mistake(row, columns.file, why) for row, why in unread.items()]
    if mistakes:
        raise BadInputError(*mistakes)
    return data


@contextmanager
def _gathering(mistakes: list[str]) -> Iterator[None]:
    try:
        yield
    except BadInputError as error:
        mistakes.extend(error.mistakes)


def _photo_mistakes(photos: list[Path]) -> dict[int, str]:
    """By row. Stops at a screenful, so that a wrong folder is refused quickly."""
    mistakes, checked = dict[int, str](), set[Path]()
    for row, photo in enumerate(photos):
        try:
            if photo not in checked:
                check_photo(photo)
                checked.add(photo)
        except BadInputError as error:
            mistakes[row] = str(error)
            if len(mistakes) == MAX_MISTAKES:
                mistakes[row] += " (later photos were not checked)"
                break
    return mistakes


def _locate(folder: Path, name: str) -> Path:
    # Files that passed through macOS have their accents decomposed.
    decomposed = folder / unicodedata.normalize("NFD", name)
    return decomposed if not name.isascii() and os.access(decomposed, os.F_OK) else folder / name


def _text(file_name: str) -> str:
    """Printable, even if the name is not in the file system's encoding."""
    return unicodedata.normalize("NFC", os.fsencode(file_name).decode(errors="backslashreplace"))
