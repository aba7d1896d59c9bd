"""Words what `shadow_report` found, for a terminal or a page."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sorter.records import queries
from sorter.records.reports import drawing
from sorter.records.reports.document import Document, Section, Table, trimmed
from sorter.records.reports.local_time import worded
from sorter.records.reports.pages import environment
from sorter.records.reports.wording import counted, number, percent
from sorter.records.teaching.sources import readings_of

Report = dict[str, Any]


def document_of(report: Report) -> Document:
    headlines = [
        ("Compared", f"{report['compared']:,}", ""),
        ("Same exit", percent(report["agreement"]), f"{report['disagreed']:,} differ"),
        (
            "Skipped",
            f"{report['skipped']:,}",
            "the shadow was starting or behind, or lacked readings",
        ),
        ("Unjudged", f"{report['unjudged']:,}", "the line had no verdict to compare"),
    ]
    rows = [
        [str(each["item"]), each["label"], _side(each["live"]), _side(each["shadow"])]
        for each in report["disagreeing"]
    ]
    latest = f"The latest {len(rows)}." * (len(rows) < report["disagreed"])
    disagreeing = trimmed(Table(("Item", "<Label", "<Line", "<Shadow"), rows), 1)
    sections = [
        Section("exits", "Exits", [_matrix(report["exits"])]),
        *(
            Section("model", f"Model {name}", [*_model(each, report["compared"])])
            for name, each in report["models"].items()
            if each["items"] or each.get("labelled")
        ),
        Section("disagreeing", "Items that would change exit", [latest, disagreeing]),
    ]
    against = "; ".join(map(_named, report["live"]))
    subtitle = f"Since {worded(report['started_ns'])}" + f", against {against}" * bool(against)
    title = f"In shadow: {_named(report['shadow'])}"
    return Document(title, subtitle, report["warnings"], headlines, sections)


def page_of(state: Path, database: sqlite3.Connection, report: Report) -> str:
    told = {each["item"]: each for each in report["disagreeing"]}
    examples = []
    for row, views in readings_of(state, (queries.item_row(database, item) for item in told)):
        each, data = told[row.record.item], max(views.values(), key=lambda data: data.ndim)
        if data.ndim == 3:
            shown: Report = {"photo": drawing.thumbnail(data, 200)}
        else:
            shown = {"photo": None, "spectrum": drawing.spectra_chart(data[0], [data[1]], 180, 140)}
        examples.append(each | shown | {side: _side(each[side]) for side in ("live", "shadow")})
    template = environment("sorter.records.teaching").get_template("shadow.html")
    return template.render(
        document=document_of(report), examples=examples, MOST_ROWS=len(told) + 1100
    )


def _named(product: Report) -> str:
    return f"{product['name']} ({', '.join([*product['models'].values(), product['id']])})"


def _side(side: Report) -> str:
    answers = [
        "unknown object" if each.get("unknown")
        else number(each["value"], 4) if "value" in each
        else f"{each.get('label')} {percent(each.get('confidence', 1.0), 0)}"
        for each in side["outputs"].values()
    ]  # fmt: skip
    return str(side["exit"]) + f" ({', '.join(answers)})" * bool(answers)


def _matrix(cells: list[Report]) -> Table:
    counts = {(each["live"], each["shadow"]): each["items"] for each in cells}
    lives, shadows = (sorted({each[side] for each in cells}) for side in ("live", "shadow"))
    rows = [[live, *(f"{counts.get((live, own), 0):,}" for own in shadows)] for live in lives]
    # A heading that starts with "<" would be taken for one of words.
    return Table(("<line \\ shadow", *(f" {own}" for own in shadows)), rows)


def _model(model: Report, compared: int) -> Iterator[str | Table]:
    if model["unchanged"]:
        yield "It is the line's own."
    elif "classes" in model:
        yield f"Of the latest {counted(model['items'], 'item')}." * (0 < model["items"] < compared)
        yield _matrix(model["classes"])
    else:
        mean, rms = number(model["mean_change"]), number(model["rms_change"])
        yield f"Shadow minus line, over {counted(model['items'], 'item')}: mean {mean}, RMS {rms}."
    if known := model.get("labelled"):
        rights = {"the shadow": model["shadow_right"], "the line": model["live_right"]}
        told = [f"{who} {n:,} ({percent(n / known)})" for who, n in rights.items() if n is not None]
        yield f"Right, of {counted(known, 'labelled item')} not trained on: {'; '.join(told)}."
