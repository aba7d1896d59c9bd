"""Reads a data set in any of its forms."""

from pathlib import Path
from typing import Any

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.columns import HEADER_NEEDS, is_header
from sorter.sensing.exports import export_text, runs_down
from sorter.sensing.file_sets import with_files
from sorter.sensing.finding import kind_of, left_out, printable
from sorter.sensing.folder_sets import FORMS, read_folder
from sorter.sensing.rows import DataSet
from sorter.sensing.table_sets import TABLE_NAMES, read_rows
from sorter.sensing.tables import find_header, parse_table
from sorter.sensing.wanted import Wanted
from sorter.sensing.workbooks import WORKBOOK_SUFFIXES, read_sheets

__all__ = ["DataSet", "read_data_set"]

_ALONE = {"photos": "one photo", "cubes": "one cube"}


def read_data_set(path: Path, target: str | None = None, **how: Any) -> DataSet:
    """Read and check it. `how` takes the other fields of `Wanted`."""
    wanted = Wanted(target, **how)
    try:
        data = _read_folder(path, wanted) if path.is_dir() else _read_file(path, wanted)
    except OSError as error:
        where = error.filename or path
        raise BadInputError(f"{where}: cannot read the data set: {error.strerror}") from None
    if wanted.process and not data.process:
        allowed = "must be columns of a table; add labels.csv with `file` and these"
        raise BadInputError(mistake(path, "process inputs", list(wanted.process), allowed))
    return data


def _read_folder(folder: Path, wanted: Wanted) -> DataSet:
    files = {file.name.lower(): file for file in folder.iterdir() if file.is_file()}
    if not (tables := [files[name] for name in TABLE_NAMES if name in files]):
        return read_folder(folder, wanted)
    others = left_out(f"as {tables[0].name} is read", [table.name for table in tables[1:]])
    return _read_file(tables[0], wanted).noting(*others)


def _read_file(path: Path, wanted: Wanted) -> DataSet:
    if not path.is_file():
        raise BadInputError(f"{path}: no such file or folder: {FORMS}")
    kind, notes = kind_of(path) or "exports", list[str]()
    if kind == "exports":
        text, notes = _table_text(path, wanted.column)
        if not runs_down(text):
            table = parse_table(path, text, is_header, HEADER_NEEDS)
            return read_rows(table, wanted).noting(*notes)
    if wanted.labelled:
        what = _ALONE.get(kind, "a file with a row for each wavelength")
        raise BadInputError(f"{path}: {what} has no label: {FORMS}")
    data = DataSet(printable(path.stem), [printable(path.name)], [printable(path.name)])
    return with_files(data, kind, [path], wanted).noting(*notes)


def _table_text(path: Path, sheet: str | None) -> tuple[str, list[str]]:
    """With a note of a workbook's other sheets."""
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return export_text(path), []
    sheets = {name: text for name, text in read_sheets(path).items() if text.strip(", \r\n")}
    if sheet in sheets:
        return sheets[sheet], []
    tables = [name for name, text in sheets.items() if len(sheets) == 1 or _is_data(text)]
    if len(tables) != 1:
        allowed = "just one must hold the table; or name it with --column"
        raise BadInputError(mistake(path, "sheets", tables or list(sheets), allowed))
    return sheets.pop(tables[0]), left_out("as these sheets hold no such table", list(sheets))


def _is_data(text: str) -> bool:
    return runs_down(text) or bool(find_header(text, is_header))
