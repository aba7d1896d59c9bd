"""Reads what spectrometers' programs export, by its structure and not by its name."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from sorter.core.errors import BadInputError
from sorter.sensing import tables
from sorter.sensing.columns import find_columns, is_header, wavelength_in
from sorter.sensing.jcamp import is_jcamp, read_jcamp
from sorter.sensing.listings import check_last_number, find_listing, read_listing
from sorter.sensing.series import Export, is_steady, names_axis, to_nm
from sorter.sensing.tables import Table, find_header, is_number, parse_table, read_text
from sorter.sensing.workbooks import WORKBOOK_SUFFIXES, read_sheets

_NEEDS = (
    "spectra need a row for each wavelength in nm (3 or more), or a header with a column for each"
)
_BARE_HEADER_BANDS = 8


def read_export(path: Path, column: str | None = None) -> Export:
    """`column` names the column, JCAMP block or sheet to read, if the names leave a doubt."""
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return _parse(path, export_text(path), column)
    sheets = read_sheets(path)
    if column in sheets:
        return _parse(path, sheets[column], None)
    filled = [n for n, text in sheets.items() if runs_down(text) or find_header(text, _heads_bands)]
    if len(filled) > 1:
        raise BadInputError(
            f"{path}: the sheets {', '.join(map(repr, filled))} each hold spectra: name one with "
            "`--column`, or `column` in a watched folder's options"
        )
    return _parse(path, sheets[filled[0]] if filled else "".join(sheets.values()), column)


def export_text(path: Path) -> str:
    return read_text(path, tables.MAX_TABLE_BYTES, padded=True)


def runs_down(text: str) -> bool:
    """Whether the wavelengths run down the page, which in a data set's table they do not."""
    return is_jcamp(text) or find_listing(text) is not None


def _parse(path: Path, text: str, column: str | None) -> Export:
    if not text.strip():
        raise BadInputError(f"{path}: the file is empty")
    if is_jcamp(text):
        return read_jcamp(path, text, column)
    if listing := find_listing(text):
        return read_listing(path, listing, column)
    table = parse_table(path, text, _heads_bands, _NEEDS)
    return _by_row(table, ended=text.rstrip(" \t\x1a").endswith(("\n", "\r")))


def _heads_bands(row: list[str]) -> bool:
    """Not to be confused with the first row of a listing that was cut short."""
    bands = [nm for cell in row if (nm := wavelength_in(cell)) is not None]
    if len(bands) < 2 or not is_header(row):
        return False
    bare = all(map(is_number, row))
    return not bare or (len(bands) >= _BARE_HEADER_BANDS and is_steady(np.array(bands)))


def _by_row(table: Table, ended: bool) -> Export:
    # A time series leaves the columns of its times unnamed.
    header = [name or f"column {place + 1}" for place, name in enumerate(table.header)]
    columns = find_columns(table := replace(table, header=header))
    places = sorted(columns.bands.values())
    axis = np.array([wavelength_in(header[place]) for place in places])
    if not ended and places[-1] == len(header) - 1:
        check_last_number(table.path, table.lines[-1], table.rows[-1][places[0] :])
    naming = [place for place in (columns.id, columns.file) if place is not None]
    naming += [0] * (places[0] > 0)
    given = table.texts(naming[0]) if naming else [""] * len(table.rows)
    names = [name or f"line {line}" for name, line in zip(given, table.lines, strict=True)]
    others = tuple(header[place] for place in sorted({*range(len(header))} - {*places}))
    nm = to_nm(table.path, axis, axis_label(header, places[0]))
    return Export(nm, table.numbers(places), names, [], ended, others)


def axis_label(header: list[str], first_band: int) -> str:
    """What the cell before a row of wavelengths says of them."""
    corner = header[first_band - 1] if first_band else ""
    # It may describe the values too: "axis: wavelength (nm) / data: absorbance".
    return re.split(r" / |\\", corner)[0] if names_axis(corner) else ""
