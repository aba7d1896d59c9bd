"""The command that reports on what a line has sorted."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from sorter.cli.line import StateFolder
from sorter.cli.options import AsJson
from sorter.cli.place import Line, state_of
from sorter.cli.report_file import ReportFile, page_of
from sorter.cli.selecting import Date, From, LotName, Shift, To
from sorter.core.errors import BadInputError

app = typer.Typer()

NICE = 10
FORMS = {
    "html": page_of("report"),
    "csv": ReportFile("report", "--csv", (".csv",), "section,name,part,subpart,measure,value"),
    "json": ReportFile("report", "--out", (".json",), '{\n  "report": "sorter '),
    "items": ReportFile("report", "--items-csv", (".csv",), "item,seen,lot_number,lot,lane,"),
}


def _file(help_: str) -> Any:
    return typer.Option(metavar="FILE", help=help_)


def _give_way() -> None:
    """To sorting. Not the idle class: while a reader starves, the journal's log grows."""
    import psutil

    os.nice(max(NICE - os.nice(0), 0))
    psutil.Process().ionice(psutil.IOPRIO_CLASS_BE, 7)


@app.command()
def report(
    config: Annotated[
        str | None,
        typer.Argument(metavar="[CONFIG]", help="A station file, a preset or a state folder."),
    ] = None,
    lot: LotName = None,
    shift: Shift = None,
    date: Date = None,
    from_: From = None,
    to: To = None,
    item: Annotated[int | None, typer.Option(metavar="N", help="One item's story.")] = None,
    html: Annotated[Path | None, _file("Write a page with plots or pictures.")] = None,
    csv: Annotated[Path | None, _file("Write the figures as a table.")] = None,
    items_csv: Annotated[Path | None, _file("Write a row for each item.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write HTML, CSV and JSON into this folder.")
    ] = None,
    state: StateFolder = None,
    line: Line = None,
    as_json: AsJson = False,
) -> None:
    """Report on a lot (by default the last), a shift, a period or one item."""
    from sorter.records.reports.document import text_of, visible
    from sorter.records.reports.forms import of_item, of_selection
    from sorter.records.reports.report import latest
    from sorter.records.reports.selection import selected
    from sorter.records.schema import FILE_NAME, reading

    chosen = lot, shift, date, from_, to
    choosing = any(each is not None for each in chosen)
    if item is not None and (choosing or items_csv):
        raise BadInputError("--item stands alone: give no lot, shift, period or --items-csv")
    if csv and items_csv and csv.resolve() == items_csv.resolve():
        raise BadInputError("--csv and --items-csv need a file each")
    given = {"html": html, "csv": csv, "items": items_csv}
    files = [(form, path) for form, path in given.items() if path]
    _give_way()
    if config and Path(config).is_dir() and not any(Path(config).glob("*.toml")):
        state = state or Path(config)  # or one with no journal would be refused as a station file
    folder = state_of(config or line, state)
    with reading(folder / FILE_NAME) as database:
        if item is None:
            selection = selected(database, *chosen) if choosing else latest(database)
            forms = of_selection(folder, database, selection)
        else:
            forms = of_item(folder, database, item)
        files += [(f, out / f"{forms.name}.{f}") for f in ("html", "csv", "json")] if out else []
        for form, path in files:
            FORMS[form].check(path)
        for form, path in sorted(files, key=lambda each: each[0] == "items"):
            with FORMS[form].writing(path) as file:
                warning = forms.writers[form](file)
            print(visible(f"wrote {path}{f', {warning}' * bool(warning)}"), file=sys.stderr)
    print(json.dumps(forms.figures, indent=2) if as_json else text_of(forms.document))
