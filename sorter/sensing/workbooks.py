"""Turns the sheets of an Excel workbook into text tables."""

import csv
import io
import warnings
import zipfile
from contextlib import closing
from pathlib import Path

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.plain_files import read_plain

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm"}
MAX_UNPACKED_BYTES = 64 * 2**20
MAX_CELLS = 4_000_000
MAX_PARTS = 10_000


def read_sheets(path: Path) -> dict[str, str]:
    """Each visible sheet, by its name."""
    import openpyxl  # slow to import, and seldom needed

    sheets, cells, letters = {}, 0, 0
    try:
        unpacked = _unpacked(path)
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(unpacked, read_only=True, data_only=True)) as book,
        ):
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # some programs state them wrongly, which would drop rows
                text = io.StringIO()
                for row in sheet.values:
                    if (cells := cells + len(row) + 1) > MAX_CELLS:
                        raise BadInputError(f"{path}: too large: at most {MAX_CELLS:,} cells")
                    # One long text can be stored once, and fill every cell.
                    letters += sum(len(cell) for cell in row if isinstance(cell, str))
                    if letters > MAX_UNPACKED_BYTES:
                        allowed = f"at most {MAX_UNPACKED_BYTES:,} letters in all of its cells"
                        raise BadInputError(f"{path}: too large: {allowed}")
                    csv.writer(text).writerow(row)
                sheets[sheet.title] = text.getvalue()
    except BadInputError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl share no narrower base
        raise BadInputError(f"{path}: not a whole .xlsx workbook: {error}") from None
    return sheets


def _unpacked(path: Path) -> io.BytesIO:
    """The same archive with no compression: asked for a whole part, zipfile trusts no size."""
    plain, packed = io.BytesIO(), io.BytesIO(read_plain(path, MAX_UNPACKED_BYTES))
    with zipfile.ZipFile(packed) as archive, zipfile.ZipFile(plain, "w") as copy:
        parts = {part.filename: part for part in archive.infolist()}.values()
        if (size := sum(part.file_size for part in parts)) > MAX_UNPACKED_BYTES:
            allowed = f"at most {MAX_UNPACKED_BYTES:,} bytes: save it as CSV"
            raise BadInputError(mistake(path, "unpacked size", size, allowed))
        if len(parts) > MAX_PARTS:
            raise BadInputError(mistake(path, "parts", len(parts), f"at most {MAX_PARTS:,}"))
        for part in parts:
            if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{part.filename!r} is packed as no spreadsheet program does")
            with archive.open(part) as opened:
                content = opened.read(part.file_size + 1)
            if b"<!ENTITY" in content.replace(b"\0", b""):  # in UTF-16 too
                raise ValueError(f"{part.filename!r} defines entities, which can be of any size")
            copy.writestr(part.filename, content)
    return plain
