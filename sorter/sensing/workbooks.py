"""Turns the sheets of an Excel workbook into text tables."""

import csv
import io
import warnings
import zipfile
from contextlib import closing
from pathlib import Path

from sorter.core.errors import BadInputError, mistake

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm"}
MAX_UNPACKED_BYTES = 64 * 2**20
MAX_CELLS = 4_000_000


def read_sheets(path: Path) -> dict[str, str]:
    """Each visible sheet, by its name."""
    import openpyxl  # slow to import, and seldom needed

    sheets, cells = {}, 0
    try:
        with zipfile.ZipFile(path) as archive:
            if (size := sum(part.file_size for part in archive.infolist())) > MAX_UNPACKED_BYTES:
                allowed = f"at most {MAX_UNPACKED_BYTES:,} bytes: save it as CSV"
                raise BadInputError(mistake(path, "unpacked size", size, allowed))
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # some programs state them wrongly, which would drop rows
                text = io.StringIO()
                for row in sheet.values:
                    if (cells := cells + len(row) + 1) > MAX_CELLS:
                        raise BadInputError(f"{path}: too large: at most {MAX_CELLS:,} cells")
                    csv.writer(text).writerow(row)
                sheets[sheet.title] = text.getvalue()
    except BadInputError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl share no narrower base
        raise BadInputError(f"{path}: not a whole .xlsx workbook: {error}") from None
    return sheets
