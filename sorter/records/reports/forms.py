"""A report in each of its forms, for a command or a screen to hand out.

Pictures, plots and traces bring numpy, Pillow, jinja2 and mcap, so they load only when needed.
"""

import json
import re
import sqlite3
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from sorter.records.reports import report_words, sheets
from sorter.records.reports.document import Document
from sorter.records.reports.report import report_of
from sorter.records.reports.selection import Selection
from sorter.sensing.file_names import safe_name

Writers = dict[str, Callable[[TextIO], str | None]]  # each may return a warning


class Forms(NamedTuple):
    name: str  # for its files, without a suffix
    figures: dict[str, Any]
    document: Document
    writers: Writers  # for html, csv, json and items; they need the journal to be open still


def of_selection(state: Path, database: sqlite3.Connection, selection: Selection) -> Forms:
    report = report_of(database, selection)

    def page(file: TextIO) -> None:
        from sorter.records.reports.evidence import kept_rejects
        from sorter.records.reports.report_pages import report_page

        rejects = kept_rejects(state, database, selection) if selection.lots else []
        file.write(report_page(report, rejects))

    def items(file: TextIO) -> str:
        gone = sheets.write_items(file, database, selection)
        return f"without {gone:,} items whose rows have been deleted" * bool(gone)

    # Only a lot's name is worth the digest that tells it from one that is spelt nearly alike.
    plain = re.sub(r" \(.*|[,:]", "", selection.title).replace(" ", "-")
    name = safe_name(selection.title.replace(" ", "-", 1) if selection.lots else plain)
    writers: Writers = _plain(report) | {"html": page, "items": items}
    return Forms(name, report, report_words.document_of(report), writers)


def of_item(state: Path, database: sqlite3.Connection, item: int) -> Forms:
    from sorter.records.reports.report_pages import story_page
    from sorter.records.reports.story import story_of
    from sorter.records.reports.story_words import document_of

    story = story_of(state, database, item)
    writers: Writers = _plain(story) | {"html": lambda file: print(story_page(story), file=file)}
    return Forms(f"item-{story['item']}", story, document_of(story), writers)


def _plain(figures: dict[str, Any]) -> Writers:
    return {
        "csv": partial(sheets.write_figures, report=figures),
        "json": lambda file: print(json.dumps(figures, indent=2, ensure_ascii=False), file=file),
    }
