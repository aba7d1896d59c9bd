"""A report in words and tables, which a terminal and a page both show; and its plain text."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

MOST_ROWS = 30  # of a table in a terminal


class Table(NamedTuple):
    head: Sequence[str]  # a column of words starts with "<"; the others are of figures
    rows: Sequence[Sequence[str]]
    bars: Sequence[float | None] = ()  # a share for each row, which a page draws
    title: str = ""


class Section(NamedTuple):
    key: str
    title: str
    parts: Sequence[str | Table]  # those that are empty are not shown

    @property
    def shown(self) -> list[str | Table]:
        return [part for part in self.parts if (part if isinstance(part, str) else part.rows)]


class Document(NamedTuple):
    title: str
    subtitle: str
    notes: Sequence[str]
    headlines: Sequence[tuple[str, str, str]]  # a label, a figure and a remark
    sections: Sequence[Section]


def trimmed(table: Table, keep: int) -> Table:
    """Without the columns, after the first `keep`, that hold nothing but zeros and blanks."""
    used = [
        n < keep or any(row[n] not in ("", "0") for row in table.rows)
        for n in range(len(table.head))
    ]
    head, *rows = (
        [cell for cell, wanted in zip(row, used, strict=True) if wanted]
        for row in (table.head, *table.rows)
    )
    return table._replace(head=head, rows=rows)


def text_of(document: Document) -> str:
    lines = [document.title, document.subtitle, *(f"Note: {note}" for note in document.notes)]
    if document.headlines:
        lines += ["", *_aligned(Table(("<", "", "<"), document.headlines))]
    for section in document.sections:
        lines += ["", section.title] if section.shown else []
        for part in section.shown:
            lines += [f"  {part}"] if isinstance(part, str) else _aligned(part)
    return "\n".join(visible(line).rstrip() for line in lines)


def visible(text: str) -> str:
    """Control characters are spelt out, since a terminal would obey them."""
    controls = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(controls, lambda found: ascii(found[0])[1:-1], text)


def _aligned(table: Table) -> Iterator[str]:
    head = [cell.removeprefix("<") for cell in table.head]
    rows = [[*map(visible, row)] for row in [head] * any(head) + [*table.rows[:MOST_ROWS]]]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    yield from [f"  {table.title}"] * bool(table.title)
    for row in rows:
        padded = (
            cell + pad if heading.startswith("<") else pad + cell
            for cell, heading, width in zip(row, table.head, widths, strict=True)
            for pad in [" " * (width - _width(cell))]
        )
        yield "  " * (1 + bool(table.title)) + "  ".join(padded)
    if len(table.rows) > MOST_ROWS:
        yield f"  and {len(table.rows) - MOST_ROWS:,} more, which --json and --csv list"


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(each) in "WF" for each in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))
