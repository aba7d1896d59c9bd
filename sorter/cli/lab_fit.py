"""The command that fits a slope and bias, and puts them in force."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sorter.cli import lab_texts
from sorter.cli.line import StateFolder
from sorter.cli.options import AsJson
from sorter.cli.place import By, Line, request, state_of, who
from sorter.cli.recipes import CHANGE_WITHIN_S
from sorter.cli.selecting import From, To
from sorter.core.errors import BadInputError, NotRunningError


def period_of(journal: Path, from_: str | None, to: str | None) -> tuple[int, int] | None:
    from sorter.records.reports.selection import selected
    from sorter.records.schema import reading

    with reading(journal) as database:
        selection = selected(database, from_=from_, to=to)
    return None if from_ is None and to is None else (selection.from_ns, selection.to_ns)


def fit(
    model: Annotated[str | None, typer.Option(metavar="NAME", help="As in the recipe.")] = None,
    column: Annotated[str | None, typer.Option(metavar="NAME", help="The lab's result.")] = None,
    lane: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Fit only this lane; repeatable.")
    ] = None,
    without: Annotated[
        list[str] | None, typer.Option(metavar="NUMBER", help="Leave a sample out; repeatable.")
    ] = None,
    any_recipe: Annotated[
        bool, typer.Option("--any-recipe", help="Also samples run under a recipe of another name.")
    ] = False,
    from_: From = None,
    to: To = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Write it into the recipe, and sort by it.")
    ] = False,
    recipe: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The file of a recipe that was swapped in.")
    ] = None,
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """Fit a slope and bias from the model in force to the lab's values, for each instrument."""
    from sorter.commissioning.lab_fit import fit_line
    from sorter.records.schema import FILE_NAME

    folder = state_of(line, state)
    which = period_of(folder / FILE_NAME, from_, to), without or (), any_recipe
    product, report = fit_line(folder, model, column, lane or (), *which)
    refused = [bool(each["refused"]) for each in report["fits"]]
    if apply and not all(refused):
        report["applied"] = _apply(folder, line, recipe, by, product, report)
    lab_texts.tell(report, lab_texts.fitted, as_json)
    raise typer.Exit(int(any(refused)))


def _apply(
    state: Path,
    line: str | None,
    recipe: Path | None,
    by: str,
    product: Any,
    report: dict[str, Any],
) -> dict[str, Any]:
    from sorter.commissioning.lab_apply import apply_fit, file_to_edit
    from sorter.config.presets import locate
    from sorter.daemon.choosing import choose_for_next_start

    try:
        status = request(state, "status")
    except NotRunningError as error:
        if not line:
            raise BadInputError(f"{error}; to apply it for its next start, give --line") from None
        status = {}
    if status and status["recipe"]["id"] != product.id:
        raise BadInputError("lab fit: the line's recipe changed meanwhile; run this again")
    station, signed = Path(status["station_file"]) if status else locate(line or ""), who(by)

    def take_up(file: Path) -> object:
        if status:
            return request(state, "recipe", CHANGE_WITHIN_S, by=by, file=str(file.absolute()))
        return choose_for_next_start(str(station), state, signed, str(file.absolute()), [])

    file = file_to_edit(state, product, report["model"], station, recipe)
    return apply_fit(state, product, report, file, take_up, signed) | {"running": bool(status)}
