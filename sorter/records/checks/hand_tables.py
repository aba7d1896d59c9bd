"""Opens a small table that a person or a laboratory made, as text or as a workbook."""

import re
from collections.abc import Sequence
from pathlib import Path

from sorter.config.toml_file import one_of
from sorter.core.errors import BadInputError, mistake
from sorter.sensing.columns import plain_name
from sorter.sensing.tables import IsHeader, Table, find_header, parse_table, read_text
from sorter.sensing.workbooks import WORKBOOK_SUFFIXES, read_sheets

MAX_BYTES = 8 << 20
TOTALS = "total", "totals", "sum", "合计", "总计"
_SUMMARIES = "|".join([*TOTALS, "grand total", "mean", "average", "平均", "平均值"])
_SUMMARY_ROW = re.compile(rf'(?im)^[ "]*(?:{_SUMMARIES})[ ":]*(?:[\t;|,][^\r\n]*)?(?=\r?$)')


def letters(header: str) -> str:
    return "".join(filter(str.isalnum, plain_name(header)))


def read_hand_table(
    path: Path, headers: Sequence[IsHeader], needs: str, sheet: str | None = None
) -> Table:
    """By the first of `headers` that any row passes. Rows of totals and means are left out."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES and path.is_file():
        sheets = read_sheets(path)
    else:
        sheets = {"": read_text(path, MAX_BYTES)}
    if sheet is not None and "" not in sheets:
        if sheet not in sheets:
            raise BadInputError(mistake(path, "--sheet", sheet, one_of(sheets)))
        sheets = {sheet: sheets[sheet]}
    for is_header in headers:
        if fitting := [name for name, text in sheets.items() if find_header(text, is_header)]:
            if len(fitting) > 1:
                raise BadInputError(mistake(path, "sheets", fitting, "choose one with --sheet"))
            return parse_table(path, _SUMMARY_ROW.sub("", sheets[fitting[0]]), is_header, needs)
    return parse_table(path, next(iter(sheets.values()), ""), headers[0], needs)
