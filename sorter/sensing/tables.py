"""Reads a text table as spreadsheets and instruments save it: its header, cells and numbers."""

import csv
import io
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import numpy as np

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.arrays import Floats
from sorter.sensing.plain_files import read_plain, require_modest_lines

IsHeader = Callable[[list[str]], bool]

MAX_TABLE_BYTES = 256 * 2**20
MAX_ROWS = 200_000
MAX_CELLS = 2**26
MAX_MISTAKES = 20
_HEADER_WITHIN_ROWS = 50
_BLOCK_CHARACTERS = 2**16
LARGEST_NUMBER = 1e15  # its square still fits the models' float32
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "gb18030", "cp1252"]
# The comma is last because it also turns up inside the numbers of the other three.
DELIMITERS = "\t;|,"
_SUMMARIES = {"total", "sum", "mean", "合计", "总计", "平均值"}
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
LINE_END = re.compile(r"\r\n?|\n")
_PADDED_LINE = re.compile(r"(?m)^(?=[^\0\r\n]*[^\W\d_eE])[^\0\r\n]*\0[^\r\n]*")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    header: list[str]
    rows: list[list[str]]  # each as long as the header
    lines: list[int]  # where each row is in the file

    def texts(self, column: int) -> list[str]:
        return [unicodedata.normalize("NFC", row[column]) for row in self.rows]

    def mistake(self, row: int, column: int, allowed: str) -> str:
        key = f"line {self.lines[row]}, column {self.header[column]}"
        return mistake(self.path, key, self.rows[row][column], allowed)

    def numbers(self, columns: Sequence[int], mark: str | None = None) -> Floats:
        """Rows x columns, with one decimal mark throughout."""
        flat = [row[column] for row in self.rows for column in columns]
        mark = mark or self.decimal_mark(flat)
        if (mark != "." or self.delimiter != ",") and (first := _thousands(flat, mark)) is not None:
            allowed = (
                f"among whole numbers, {mark!r} may mark thousands or decimals: save without "
                "thousands separators, or give every value the same number of decimals"
            )
            row, place = divmod(first, len(columns))
            raise BadInputError(self.mistake(row, columns[place], allowed))
        values = _to_numbers(flat, mark).reshape(len(self.rows), len(columns))
        wrong = ~(np.abs(values) <= LARGEST_NUMBER)
        bad = [
            (row, int(wrong[row].argmax())) for row in np.flatnonzero(wrong.any(axis=1)).tolist()
        ]
        allowed = (
            f"must be a number such as 1234{mark}5, within ±{LARGEST_NUMBER:g}, "
            "with no unit and no thousands separator"
        )
        refuse([self.mistake(row, columns[first], allowed) for row, first in bad])
        return values

    def decimal_mark(self, cells: list[str]) -> str:
        commas = [cell for cell in cells if "," in cell and is_number(cell)]
        if not commas or len(commas) < sum("." in cell for cell in cells):
            return "."
        # 1,234 alone proves nothing, but semicolons come from where the comma is decimal.
        plain = self.delimiter == ";" or not all(map(_MAYBE_THOUSANDS.fullmatch, commas))
        return "," if plain else "."


def refuse(mistakes: Sequence[str]) -> None:
    """Raise the first mistakes, if there are any, and say how many more there are."""
    shown = list(mistakes[:MAX_MISTAKES])
    if (more := len(mistakes) - len(shown)) > 0:
        shown.append(f"and {more} more")
    if shown:
        raise BadInputError(*shown)


@contextmanager
def gathering(mistakes: list[str]) -> Iterator[None]:
    """Keeps a step's mistakes, so that they can all be told at once."""
    try:
        yield
    except BadInputError as error:
        mistakes.extend(error.mistakes)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.replace("−", "-")))


def read_table(path: Path, is_header: IsHeader, needs: str) -> Table:
    """Read from the first row that passes `is_header`; `needs` tells the user what that takes."""
    return parse_table(path, read_text(path, MAX_TABLE_BYTES), is_header, needs)


def parse_table(path: Path, text: str, is_header: IsHeader, needs: str) -> Table:
    if not (found := find_header(text, is_header)):
        raise BadInputError(mistake(path, "header", text.strip()[:200].partition("\n")[0], needs))
    delimiter, header_line, header = found
    rows, lines, mistakes = [], [], []
    try:
        for line, row in filled_rows(text, delimiter):
            if line <= header_line or row == header:  # joined files repeat their header
                continue
            if len(row) > len(header):
                allowed = f"the header has {len(header)}; quote any cell that holds {delimiter!r}"
                mistakes.append(mistake(path, f"line {line}, cells", len(row), allowed))
            rows.append(row + [""] * (len(header) - len(row)))
            lines.append(line)
            if len(rows) > MAX_ROWS or len(rows) * len(header) > MAX_CELLS:
                allowed = f"at most {MAX_ROWS:,} rows and {MAX_CELLS:,} cells"
                raise BadInputError(f"{path}: the table is too large: {allowed}")
    except csv.Error as error:
        where = f"after line {max(lines, default=header_line)}"
        raise BadInputError(f"{path}: {where}: {error}; is a quote left open?") from None
    refuse(mistakes)
    if not rows:
        raise BadInputError(f"{path}: no rows below the header on line {header_line}")
    if rows[-1][0].casefold() in _SUMMARIES:
        allowed = "looks like a summary of the other rows; delete or rename it"
        raise BadInputError(mistake(path, f"line {lines[-1]}", rows[-1][0], allowed))
    return Table(path, delimiter, header, rows, lines)


def _thousands(cells: list[str], mark: str) -> int | None:
    """The first cell such as 1.234, if all with the mark are like it and others are whole."""
    if not all(_MAYBE_THOUSANDS.fullmatch(cell) for cell in cells if mark in cell):
        return None
    if not any(cell.lstrip("+-").isdecimal() for cell in cells):
        return None
    return next((place for place, cell in enumerate(cells) if mark in cell), None)


def _to_numbers(cells: list[str], mark: str) -> Floats:
    """NaN for a cell that is none. Most tables have no such cell, and take the quick way."""
    joined = "\0".join(cells)
    if "_" not in joined and (mark == "." or "." not in joined):
        with suppress(ValueError):
            plain = cells if mark == "." else joined.replace(mark, ".").split("\0")
            return np.fromiter(map(float, plain), float, len(cells))
    return np.array([_to_number(cell, mark) for cell in cells])


def _to_number(cell: str, mark: str) -> float:
    if "_" in cell or (mark == "," and "." in cell):
        return math.nan
    try:
        return float(cell.replace(mark, ".").replace("−", "-"))
    except ValueError:
        return math.nan


def read_text(path: Path, most_bytes: int, padded: bool = False) -> str:
    """`padded` allows the NULs with which instruments fill up a name."""
    content = read_plain(path, most_bytes)
    require_modest_lines(path, content)
    if max(map(content.count, DELIMITERS.encode())) > MAX_CELLS:
        raise BadInputError(f"{path}: the table is too large: at most {MAX_CELLS:,} cells")
    return decoded(path, content, padded)


def decoded(path: Path, content: bytes, padded: bool = False) -> str:
    # Tables are not prose, so no amount of "mess" may rule an encoding out, least of all UTF-8.
    matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=10)
    match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    text = "\0" if match is None else str(match)
    if (
        padded and "\0" in text
    ):  # not among numbers, where NULs stand for data that never reached the disk
        text = _PADDED_LINE.sub(lambda line: line[0].replace("\0", ""), text)
    if "\0" in text:
        raise BadInputError(f"{path}: holds NUL or other bytes that are not text: save it as CSV")
    return text.lstrip("\ufeff")


def filled_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds anything, with its line number and without empty cells at its end."""
    reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        if row := trimmed(cells):
            yield reader.line_num, row


def _lines(text: str) -> Iterator[str]:
    """With their ends. By blocks, as `StringIO` would copy the whole at four bytes a character."""
    start = 0
    while start < len(text):
        end = LINE_END.search(text, start + _BLOCK_CHARACTERS)
        stop = end.end() if end else len(text)
        yield from io.StringIO(text[start:stop], newline="")
        start = stop


def trimmed(cells: list[str]) -> list[str]:
    row = list(map(str.strip, cells))
    while row and row[-1] in ("", "\x1a"):
        row.pop()
    return row


def find_header(text: str, is_header: IsHeader) -> tuple[str, int, list[str]] | None:
    """The delimiter, the line and the cells."""
    found = []
    for delimiter in DELIMITERS:
        try:
            top = list(itertools.islice(filled_rows(text, delimiter), _HEADER_WITHIN_ROWS))
        except csv.Error:  # with the wrong delimiter, a long line is one over-long cell
            continue
        found += [(delimiter, line, row) for line, row in top if is_header(row)][:1]
    # The highest header wins, and a lone cell only if no delimiter splits its line.
    return min(found, key=lambda header: (header[1], len(header[2]) == 1), default=None)
