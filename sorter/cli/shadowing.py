"""Commands that try a recipe or models on a running line, with no say in where items go."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from sorter.cli.line import StateFolder
from sorter.cli.options import AsJson, show
from sorter.cli.place import By, Line, request, state_of
from sorter.cli.recipes import CHANGE_WITHIN_S, Models, RecipeFile, candidate
from sorter.cli.report_file import page_of
from sorter.cli.reporting import NICE

app = typer.Typer(help="Try a recipe or models beside those that sort.", no_args_is_help=True)


@app.command()
def start(
    recipe: RecipeFile = None,
    model: Models = None,
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """Have these judge each sorted item too, at the lowest priority. Any other shadow ends."""
    given = candidate(recipe, model)
    answer = request(state_of(line, state), "shadow", CHANGE_WITHIN_S, by=by, **given)
    shadow = answer["shadow"]
    same = ["that is the recipe in force, with its own models"]
    shadow["warnings"] += same * (shadow["id"] == answer["recipe"]["id"])
    show(shadow if as_json else {"in shadow": f"{shadow['name']} ({shadow['id']})"}, as_json)
    for warning in shadow["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)


@app.command()
def report(
    product: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Of an earlier trial; its start will do.")
    ] = None,
    items: Annotated[
        int, typer.Option(min=0, max=10_000, help="How many disagreements to list.")
    ] = 20,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page with their pictures.")
    ] = None,
    state: StateFolder = None,
    line: Line = None,
    as_json: AsJson = False,
) -> None:
    """Show where the shadow and the line disagree. The line need not be running."""
    from sorter.records.reports.document import text_of
    from sorter.records.schema import FILE_NAME, reading
    from sorter.records.teaching import shadow_words
    from sorter.records.teaching.shadow_report import shadow_report

    os.nice(max(NICE - os.nice(0), 0))
    with reading((folder := state_of(line, state)) / FILE_NAME) as database:
        found = shadow_report(database, product, items)
        if html:
            with page_of("report").writing(html) as file:
                file.write(shadow_words.page_of(folder, database, found))
    print(json.dumps(found, indent=2) if as_json else text_of(shadow_words.document_of(found)))


@app.command()
def swap(
    state: StateFolder = None, line: Line = None, by: By = "", as_json: AsJson = False
) -> None:
    """Sort by what is in shadow, from the next item on. `recipe rollback` undoes it."""
    show(request(state_of(line, state), "shadow-swap", CHANGE_WITHIN_S, by=by)["recipe"], as_json)


@app.command()
def stop(state: StateFolder = None, line: Line = None, by: By = "") -> None:
    """End the trial. Its report stays."""
    request(state_of(line, state), "shadow-stop", by=by)
    print("nothing is in shadow now")
