"""Reads what a hand check found: from the command line, or from a table."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from sorter.config.toml_file import one_of
from sorter.core.errors import BadInputError, mistake
from sorter.records.checks.hand_tables import TOTALS, letters, read_hand_table
from sorter.records.checks.spelling import require_name, spelt
from sorter.sensing.tables import Table, gathering, is_number, refuse

_EXIT = {"exit", "bin", "chute", "出口", "料仓", "料箱"}
_GRADE = {"grade", "truegrade", "class", "trueclass", "found", "等级", "实际等级", "类别"}
_COUNT = {"count", "number", "items", "pieces", "n", "quantity", "qty", "数量", "个数", "件数"}
_NEEDS = (
    "needs the columns exit, grade and count; or a row for each exit and a column for each grade"
)
_WHOLE = re.compile(r"(\d{1,9})(?:[.,]0{1,2})?")  # 1.000 may be a thousand
_PAIR = re.compile(r"(.{1,200}?)[=\uff1d]\s*(\d{1,9})\s*(?:[,;\uff0c]|$)")
_A_COUNT = "must be a whole number of items, with no thousands separator"
Counts = dict[str, Counter[str]]  # by exit, then by true grade


def typed_counts(texts: Sequence[str], exits: Collection[str], kinds: Collection[str]) -> Counts:
    """Each is EXIT:GRADE=COUNT,GRADE=COUNT. A name may itself hold any of those marks."""
    found: Counts = defaultdict(Counter)
    mistakes = list[str]()
    for text in texts:
        with gathering(mistakes):
            cuts = [mark.start() for mark in re.finditer("[:\uff1a]", text[:200])]
            cut = max((c for c in cuts if spelt(text[:c], exits)), default=min(cuts, default=0))
            pairs = list(_PAIR.finditer(rest := text[cut + 1 :].strip()[:30_000]))
            if not cut or not pairs or "".join(pair[0] for pair in pairs) != rest:
                allowed = "must be like bin-1:coal=97,gangue=3"
                raise BadInputError(mistake("audit", "--found", text, allowed))
            exit_ = require_name("audit", "--found exit", text[:cut], exits)
            for name, count in (pair.groups() for pair in pairs):
                found[exit_][require_name("audit", "--found grade", name, kinds)] += int(count)
    refuse(mistakes)
    return dict(found)


def read_counts(
    path: Path, exits: Collection[str], kinds: Collection[str], sheet: str | None = None
) -> Counts:
    """Rows for the same exit and grade add up, as two people's counts would."""

    def is_long(row: list[str]) -> bool:
        return all(names & set(map(letters, row)) for names in (_EXIT, _GRADE, _COUNT))

    def is_matrix(row: list[str]) -> bool:
        named = any(spelt(cell, kinds) or spelt(cell, exits) for cell in row[1:])
        return named and not any(is_number(c) and not spelt(c, [*kinds, *exits]) for c in row[1:])

    table = read_hand_table(path, [is_long, is_matrix], _NEEDS, sheet)
    found: Counts = defaultdict(Counter)
    mistakes = list[str]()
    cells = _long(table) if is_long(table.header) else _matrix(table, exits, kinds)
    for row, column, exit_, grade in cells:
        with gathering(mistakes):
            if cell := unicodedata.normalize("NFKC", table.rows[row][column]).strip(
                "-\u2013\u2014"
            ):
                if not (whole := _WHOLE.fullmatch(cell)) or table.rows[row][column][0] == "-":
                    raise BadInputError(table.mistake(row, column, _A_COUNT))
                where = f"{path}: line {table.lines[row]}"
                counts = found[require_name(where, "exit", exit_, exits)]
                counts[require_name(where, "grade", grade, kinds)] += int(whole[1])
    refuse([*dict.fromkeys(mistakes)])
    return dict(found)


def _long(table: Table) -> Iterator[tuple[int, int, str, str]]:
    """Each count's row and column, with its exit and its grade."""
    header = list(map(letters, table.header))
    columns = [[c for c, name in enumerate(header) if name in n] for n in (_EXIT, _GRADE, _COUNT)]
    for same in columns:
        if len(same) > 1:
            raise BadInputError(mistake(table.path, "header", table.header, "keep one of each"))
    (exit_,), (grade,), (count,) = columns
    above = ""  # a merged cell is filled in its first row alone
    for row, (name, kind) in enumerate(zip(table.texts(exit_), table.texts(grade), strict=True)):
        above = name or above
        if letters(kind) not in TOTALS:
            yield row, count, above, kind


def _matrix(
    table: Table, exits: Collection[str], kinds: Collection[str]
) -> Iterator[tuple[int, int, str, str]]:
    header = table.header
    has = [[bool(spelt(cell, names)) for cell in header] for names in (kinds, exits)]
    said = [c for c, name in enumerate(header) if letters(name) in _EXIT | _GRADE]
    first = min((c for c in range(1, len(header)) if has[0][c] or has[1][c]), default=1)
    side = said[0] if said else first - 1
    corner = letters(header[side])
    if corner in _EXIT | _GRADE:
        by_exit = corner in _EXIT
    elif sum(has[0]) != sum(has[1]):
        by_exit = sum(has[0]) > sum(has[1])
    else:
        allowed = "these name both exits and grades; head the rows' column `exit` or `grade`"
        raise BadInputError(mistake(table.path, "header", header, allowed))
    for column, name in enumerate(header):
        cells = table.texts(column)
        if column == side or letters(name) in TOTALS:
            continue
        if has[not by_exit][column]:
            for row, own in enumerate(table.texts(side)):
                yield (row, column, own, name) if by_exit else (row, column, name, own)
        elif column > side and any(map(is_number, cells)):
            allowed = f"holds counts, so {one_of(kinds if by_exit else exits)}"
            raise BadInputError(mistake(table.path, f"column {column + 1}", name, allowed))
