"""Writes tables for people to open, in which no text can be taken for a formula."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import TextIO

UTF8_MARK = "\ufeff"  # by which a spreadsheet knows the encoding
# Spreadsheets set to Chinese or Japanese take the full-width signs too.
_STARTS_A_FORMULA = frozenset("=+-@\t\r\n\uff1d\uff0b\uff0d\uff20")


def write_csv(file: TextIO, rows: Iterable[Sequence[object]], newline: str = "\r\n") -> None:
    """Row by row. None is an empty cell."""
    csv.writer(file, lineterminator=newline).writerows(
        [_as_text(c) if isinstance(c, str) and c[:1] in _STARTS_A_FORMULA else c for c in row]
        for row in rows
    )


def csv_bytes(head: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    write_csv(text, [head, *rows])
    return (UTF8_MARK + text.getvalue()).encode()


def _as_text(cell: str) -> str:
    from sorter.sensing.tables import is_number  # which brings numpy

    return cell if is_number(cell) else f"'{cell}"
