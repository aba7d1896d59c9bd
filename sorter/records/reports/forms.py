"""A report in each of its forms, for a command or a screen to hand out."""

import json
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

# Pictures, plots and traces bring numpy, Pillow, jinja2 and mcap, so they load only when needed.


class Forms(NamedTuple):
    name: str  # for its files, without a suffix
    figures: dict[str, Any]
    document: Document
    writers: dict[str, Callable[[TextIO], object]]  # html, csv, json and items; they read on


def of_selection(state: Path, database: sqlite3.Connection, selection: Selection) -> Forms:
    report = report_of(database, selection)

    def page(file: TextIO) -> None:
        from sorter.records.reports.evidence import kept_rejects
        from sorter.records.reports.report_pages import report_page

        rejects = kept_rejects(state, database, selection) if selection.lots else []
        file.write(report_page(report, rejects))

    items = partial(sheets.write_items, database=database, selection=selection)
    # A lot's name is the user's own; the rest of any title is ours, and needs no telling apart.
    title = selection.title if selection.lots else selection.title.partition(" (")[0]
    name = safe_name(title.replace(" ", "-", 1) if selection.lots else _hyphenated(title))
    writers = _plain(report) | {"html": page, "items": items}
    return Forms(name, report, report_words.document_of(report), writers)


def of_item(state: Path, database: sqlite3.Connection, item: int) -> Forms:
    from sorter.records.reports.report_pages import story_page
    from sorter.records.reports.story import story_of
    from sorter.records.reports.story_words import document_of

    story, evidence = story_of(state, database, item)
    writers = _plain(story) | {"html": lambda file: file.write(story_page(story, evidence.views))}
    return Forms(f"item-{story['item']}", story, document_of(story), writers)


def _plain(figures: dict[str, Any]) -> dict[str, Callable[[TextIO], object]]:
    return {
        "csv": partial(sheets.write_figures, report=figures),
        "json": lambda file: print(json.dumps(figures, indent=2, ensure_ascii=False), file=file),
    }


def _hyphenated(title: str) -> str:
    return title.replace(",", "").replace(":", "").replace(" ", "-")
