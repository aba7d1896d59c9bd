"""Reads a listing: notes, perhaps a header, and then a row for each wavelength."""

import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.arrays import LOWEST_NM, MAX_BANDS
from sorter.sensing.columns import is_header
from sorter.sensing.series import (
    MIN_POINTS,
    Export,
    check_order,
    choose,
    cut_short,
    is_steady,
    names_axis,
    to_nm,
)
from sorter.sensing.tables import (
    DELIMITERS,
    LINE_END,
    Table,
    filled_rows,
    is_number,
    refuse,
    trimmed,
)

_START_WITHIN_LINES = 500
_UNIT = re.compile(r"[(\[].*[)\]]|nm|[uµμ]m|[-%]|counts|a\.?u\.?|", re.IGNORECASE)
_COUNTER = re.compile(r"(?i)pixel|index|^(no|nr|#|column \d+)\.?$|像素|序号")
_SPACED_CELL = re.compile(r'"([^"]*)"|(\S+(?: [(\[][^)\]]*[)\]])?)')  # a unit stays with its name
_STATED_POINTS = re.compile(r"(?im)^\W*(?:number of pixels in|digital resolution)[^:\n]*:(.*)")
_STATED_AXIS = re.compile(r"(?im)^\W*x.?(?:axis mode|units)\W+(.*)")

Row = tuple[int, list[str]]  # a line's number and its cells


@dataclass(frozen=True)
class Listing:
    lines: list[str]
    delimiter: str
    header: list[str]  # empty if there is none
    units: list[str]
    start: int  # the index of the first line of numbers


def find_listing(text: str) -> Listing | None:
    """None if there is none, as in a table that has a row for each spectrum."""
    top = LINE_END.split(text, _START_WITHIN_LINES)[:_START_WITHIN_LINES]
    found = [_find(top, delimiter) for delimiter in DELIMITERS + " "]
    first = min(filter(None, found), key=lambda listing: listing.start, default=None)
    return first and replace(first, lines=LINE_END.split(text))


def _find(lines: list[str], delimiter: str) -> Listing | None:
    rows, run = list[Row](), 0
    for line, cells in _rows(lines, delimiter):
        rows.append((line, cells))
        filled = list(filter(None, cells))[:2]
        run = run + 1 if cells[0] and len(filled) == 2 and all(map(is_number, filled)) else 0
        if run == MIN_POINTS:
            break
    else:
        return None
    first = len(rows) - run
    while first and _is_data([cells for _, cells in rows[:first]]):
        first -= 1
    above = [cells for _, cells in rows[max(first - 2, 0) : first]]
    has_units = len(above) == 2 and len(above[0]) > 1 and all(map(_UNIT.fullmatch, above[1]))
    header, units = above if has_units else (above[-1] if above else [], [])
    named, firsts = any(map(names_axis, header)), [cells[0] for _, cells in rows]
    if is_header(header):  # of wavelengths, or of samples that are numbered 101, 102 ...
        if not (names_axis(header[0]) and _could_be_axis(firsts[-run:])):
            return None
    elif not named and is_header(rows[first][1]) and not _could_be_axis(firsts[first:]):
        return None
    if len(header) != len(rows[-1][1]) and (delimiter == " " or not named):
        header, units = [], []  # the last of the notes
    return Listing(lines, delimiter, header if len(header) > 1 else [], units, rows[first][0] - 1)


def _is_data(rows: list[list[str]]) -> bool:
    """Whether the last of these is a row of data, however spoilt, and not a header or a note."""
    first, *values = row = rows[-1]
    if is_number(first):
        return True
    if not values or not all(map(is_number, values)) or names_axis(first) or ":" in first:
        return False
    return not is_header(row) or any(
        is_number(before[0]) or (len(before) == len(row) and names_axis(before[0]))
        for before in rows[-2:-1]
    )


def _could_be_axis(cells: list[str]) -> bool:
    """Under a row of wavelengths the values start afresh; down a listing they go on in steps."""
    numbers = list(filter(is_number, cells))[:MIN_POINTS]
    nm = np.array([float(cell.replace(",", ".").replace("−", "-")) for cell in numbers])
    return bool(is_steady(nm) and nm.min() >= LOWEST_NM and np.ptp(nm) < nm[0])


def read_listing(path: Path, listing: Listing, column: str | None) -> Export:
    rows = _rows(listing.lines, listing.delimiter, listing.start)
    body, after = list[Row](), list[Row]()
    for row in rows:
        # A spoilt row at the top is reported with the other numbers.
        is_after = after or (len(body) >= MIN_POINTS and not is_number(row[1][0]))
        (after if is_after else body).append(row)
        if len(body) > MAX_BANDS:
            raise BadInputError(f"{path}: too many points: at most {MAX_BANDS:,}")
    notes = "\n".join(listing.lines[: listing.start])
    ended = bool(after) or body[-1][0] < len(listing.lines)
    _check_end(path, notes, body, after, ended)
    width = len(listing.header or body[0][1])
    allowed = f"the first has {width}; are commas both separators and decimal marks?"
    refuse([mistake(path, f"line {n}, cells", len(c), allowed) for n, c in body if len(c) > width])
    header = [
        name or f"column {place + 1}" for place, name in enumerate(listing.header or [""] * width)
    ]
    cells = [row + [""] * (width - len(row)) for _, row in body]
    table = Table(path, listing.delimiter, header, cells, [line for line, _ in body])
    labels = [" ".join(pair) for pair in zip(header, listing.units + [""] * width, strict=False)]
    axis = next((place for place, label in enumerate(labels) if names_axis(label)), 0)
    others = [
        place
        for place in range(width)
        if place != axis and any(table.texts(place))
        if place > axis or not _COUNTER.search(header[place])
    ]
    if not others:
        raise BadInputError(f"{path}: no values beside the wavelengths")
    names = [header[place] for place in others]
    chosen = [others[place] for place in choose(path, names, column)]
    # A wavelength such as 178,230 settles what the comma is, which its value alone would not.
    mark = "," if "," in cells[0][axis] else table.decimal_mark([*itertools.chain(*cells)])
    wavelengths = table.numbers([axis], mark)[:, 0]
    values = np.hstack([table.numbers([place], mark) for place in chosen]).T
    check_order(path, wavelengths)
    nm = to_nm(path, wavelengths, " ".join([labels[axis], *_STATED_AXIS.findall(notes)]))
    return Export(nm, values, [header[place] for place in chosen], names, ended)


def _check_end(path: Path, notes: str, body: list[Row], after: list[Row], ended: bool) -> None:
    line, last = body[-1]
    closed = bool(after) and after[0][1][0].startswith(">>>")
    for place, (_, cells) in enumerate(after):
        is_data = len(cells) > 1 and is_number(cells[1]) and (not place or is_number(cells[0]))
        if is_data:
            allowed = "must be a wavelength such as 1100.5, in one unbroken run of rows"
            raise BadInputError(mistake(path, f"line {after[0][0]}", after[0][1][0], allowed))
    # Ocean's programs that underline their title also mark where the data end.
    if not closed and "+++++" in notes and ">>>>>" in notes:
        raise cut_short(path, f"no >>>>>End<<<<< mark follows line {line}")
    stated = _STATED_POINTS.search(notes)
    count = sum(map(int, re.findall(r"\b\d{1,9}\b", stated[1].partition("(")[0]))) if stated else 0
    if not closed and len(body) < count:
        raise cut_short(path, f"it states {count} points and has {len(body)}")
    if len(last) < len(body[-2][1]):
        raise cut_short(path, f"line {line} has fewer cells than the one before")
    if not ended:
        check_last_number(path, line, [cells[-1] for _, cells in body[-50:]])


def check_last_number(path: Path, line: int, cells: list[str]) -> None:
    """For text with no line end after the last of these: is that shorter than their fixed form?"""
    *earlier, last = cells
    for digits in (r"^[^.,]*", r"\D"):  # a fixed number of decimals, or of figures
        lengths = {len(re.sub(digits, "", cell)) for cell in earlier}
        if len(earlier) >= 8 and len(lengths) == 1 and len(re.sub(digits, "", last)) < min(lengths):
            raise cut_short(path, f"line {line} stops within the number {last!r}")


def _rows(lines: list[str], delimiter: str, start: int = 0) -> Iterator[Row]:
    """Line by line, so that a stray quote in a note swallows nothing."""
    for number, line in enumerate(lines[start:], start + 1):
        if delimiter == " ":
            cells = [quoted or bare for quoted, bare in _SPACED_CELL.findall(line.strip("\x1a"))]
        elif '"' not in line:  # far quicker than a CSV reader for each line
            cells = trimmed(line.split(delimiter))
        else:
            try:
                cells = next(filled_rows(line, delimiter), (0, []))[1]
            except csv.Error:  # with the wrong delimiter, a long line is one over-long cell
                cells = [line]
        if cells:
            yield number, cells
