"""Reads a laboratory's table of results."""

import re
import statistics
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sorter.config.toml_file import one_of, printable
from sorter.core.errors import BadInputError, mistake
from sorter.records.checks.hand_tables import letters, read_hand_table
from sorter.records.laboratory.numbers import key_of
from sorter.records.laboratory.samples import Value
from sorter.sensing.columns import plain_name
from sorter.sensing.labels import read_process
from sorter.sensing.tables import IsHeader, Table, gathering, is_number, refuse

MAX_COLUMNS = 200
_SAMPLE = "(sample|specimen|proben?|样品|样本|试样)"
# The first that a table has names its samples. A bare "No." often only counts the rows.
_NAMES = [
    f"{_SAMPLE}(id|no|nr|number|nummer|code|ref|编号|号)|样号",
    f"{_SAMPLE}s?",
    f"{_SAMPLE}(name|名称)",
    "id|编号",
    "no|nr|number|序号",
]
_DATE = re.compile(r"(.*_)?(date|datum)(_.*)?|.*日期")
_TEST = re.compile(
    "analyte|parameter|determinand|test|analysis|property|(检测|检验|化验)?(项目|指标)"
)
_RESULT = re.compile("results?|value|(检测|检验|化验)?结果|测定值|数值")
_NO_RESULT = re.compile(
    "|".join(
        [*_NAMES, r"(lab|lot|batch|job)(id|no|number)?|rep(licate|eat)?(no)?|重复|批号|unnamed\d+"]
    )
)
_BEYOND = re.compile(r"[<>\u2264\u2265]")
_MEANT_AS_NUMBER = re.compile(r"(?![<>\u2264\u2265#])\D*\d")  # not <0.1, n/a or #DIV/0!
_MEASURE = re.compile(r"[-+\u2212]?[\d.,]+(e[-+]?\d+)?\s*[^\d:]*", re.IGNORECASE)


class Sheet(NamedTuple):
    numbers: dict[str, str]  # as the table writes them, by key
    values: dict[str, dict[str, Value]]  # by key, then by column; replicates are averaged
    notes: list[str]


def read_sheet(
    path: Path,
    known: Collection[str],
    sample_column: str | None = None,
    columns: Sequence[str] = (),
    sheet: str | None = None,
    held: Collection[str] = (),
) -> Sheet:
    """Only the rows of `known` keys are read. Each of `columns` is HEADER or HEADER=NAME.

    `held` are columns of results, even where this table has no number in them.
    """
    names = [re.escape(letters(sample_column))] if sample_column else _NAMES
    needs = "needs a column of sample numbers, such as `sample`; or name it with --sample-column"
    table = read_hand_table(path, [_heading(name) for name in names], needs, sheet)
    if len(table.header) > MAX_COLUMNS:
        raise BadInputError(mistake(path, "columns", len(table.header), f"at most {MAX_COLUMNS}"))
    heads = list(map(letters, table.header))
    own = next(c for name in names for c, head in enumerate(heads) if re.fullmatch(name, head))
    chosen = _chosen(table, own, columns, held)
    texts = table.texts(own)
    keys = [key_of(text) for text in texts]
    filled = [any(_holds_result(row[column]) for column in chosen) for row in table.rows]
    allowed = "a row with results needs its sample's number, a replicate's too"
    refuse([table.mistake(r, own, allowed) for r, key in enumerate(keys) if filled[r] and not key])
    rows = [row for row, key in enumerate(keys) if key in known]
    test = next((c for c, head in enumerate(heads) if _TEST.fullmatch(head)), None)
    cells: dict[str, dict[str, list[tuple[int, int, Value]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    mistakes = list[str]()
    for column, name in chosen.items():
        parts = defaultdict(list)  # a table with a row for each test has several in one column
        for row in rows:
            long = test is not None and _RESULT.fullmatch(heads[column])
            parts[_name(table.rows[row][test or 0]) or name if long else name].append(row)
        for part, its in parts.items():
            with gathering(mistakes):
                for row, value in _values(table, column, its).items():
                    cells[part][keys[row]].append((row, column, value))
    refuse(mistakes or [why for each in cells.values() for why in _no_replicates(table, each)])
    values: dict[str, dict[str, Value]] = defaultdict(dict)
    for name, by_key in cells.items():
        for key, replicates in by_key.items():
            values[key][name] = _mean([value for *_, value in replicates])
    notes = [f"sample numbers are from the column {table.header[own]!r}"]
    if left := [
        head for c, head in enumerate(table.header) if head and c not in (own, test, *chosen)
    ]:
        notes.append(f"columns that are not read as results: {', '.join(map(repr, left))}")
    if averaged := {k for by_key in cells.values() for k, each in by_key.items() if len(each) > 1}:
        notes.append(f"{len(averaged)} samples have replicates, which are averaged")
    numbers = {k: t for k, t, has in zip(keys, texts, filled, strict=True) if has or k in known}
    return Sheet(numbers, dict(values), notes)


def _heading(name: str) -> IsHeader:
    def is_header(row: list[str]) -> bool:
        named = [bool(re.fullmatch(name, letters(cell))) and not cell.endswith(":") for cell in row]
        return any(named) and any(
            cell and not (own or is_number(cell)) for cell, own in zip(row, named, strict=True)
        )

    return is_header


def _name(header: str) -> str:
    return plain_name(printable(" ".join(header.split())))[:100]


def _holds_result(cell: str) -> bool:
    cell = unicodedata.normalize("NFKC", cell)
    return bool(re.search(r"\d", cell) and (_BEYOND.match(cell) or _MEASURE.fullmatch(cell)))


def _chosen(
    table: Table, own: int, columns: Sequence[str], held: Collection[str]
) -> dict[int, str]:
    """The columns of results, each with its name. Those that share one are replicates."""
    names, chosen = list(map(_name, table.header)), dict[int, str]()
    for text in columns:
        header, _, name = (text, "", "") if _name(text) in names else text.rpartition("=")
        found = [c for c, each in enumerate(names) if each and each == _name(header) and c != own]
        if not found:
            raise BadInputError(mistake(table.path, "--column", text, one_of(table.header)))
        chosen |= dict.fromkeys(found, _name(name or header))
    for column, name in enumerate(() if columns else names):
        digits = [cell for cell in table.texts(column) if re.search(r"\d", cell)]
        other = column == own or _DATE.fullmatch(name) or _NO_RESULT.fullmatch(letters(name))
        numeric = name in held or 2 * sum(map(_holds_result, digits)) >= max(len(digits), 1)
        if name and numeric and not other:
            chosen[column] = name
    if not chosen:
        allowed = "no column holds numbers; name the results' column with --column"
        raise BadInputError(mistake(table.path, "header", table.header, allowed))
    return chosen


def _values(table: Table, column: int, rows: list[int]) -> dict[int, Value]:
    """By row. A blank cell says nothing."""
    texts = {row: unicodedata.normalize("NFKC", table.rows[row][column]) for row in rows}
    numeric = [row for row, text in texts.items() if _MEANT_AS_NUMBER.match(text)]
    found: dict[int, Value] = {row: printable(text)[:100] for row, text in texts.items() if text}
    if numeric:
        head, lines = [table.header[column]], [table.lines[row] for row in numeric]
        alone = replace(table, header=head, rows=[[texts[row]] for row in numeric], lines=lines)
        found |= zip(numeric, read_process(alone, 0), strict=True)
    return found


def _mean(replicates: list[Value]) -> Value:
    """The mean of only those that are within the method's limits would be biased."""
    numbers = [each for each in replicates if not isinstance(each, str)]
    beyond = [each for each in replicates if isinstance(each, str) and _BEYOND.match(each)]
    return (
        (beyond or replicates)[0]
        if beyond or not numbers
        else float(f"{statistics.fmean(numbers):.12g}")
    )


def _no_replicates(table: Table, by_key: dict[str, list[tuple[int, int, Value]]]) -> list[str]:
    """Rows that share a number, but seem to be of other samples or other tests."""
    every = [v for each in by_key.values() for *_, v in each if not isinstance(v, str)]
    span, mistakes = max(every, default=0) - min(every, default=0), []
    dates = [column for column, head in enumerate(table.header) if _DATE.fullmatch(_name(head))]
    for each in by_key.values():
        numbers = [value for *_, value in each if not isinstance(value, str)] or [0.0]
        apart, (row, column, _) = max(numbers) - min(numbers), each[-1]
        first = f"the same sample number is on line {table.lines[each[0][0]]}"
        days = [{re.split(r"[ T]\d+:", table.rows[r][c])[0] for r, *_ in each} for c in dates]
        if any(len(own - {""}) > 1 for own in days):
            allowed = f"{first} with another date; keep only the rows of one sample"
            mistakes.append(table.mistake(row, column, allowed))
        elif 2 * apart > max(span, *map(abs, numbers)):
            allowed = f"{first}, and its results are too far apart to be replicates"
            mistakes.append(table.mistake(row, column, allowed))
    return mistakes
