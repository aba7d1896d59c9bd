"""The commands that change what a line sorts by."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sorter.cli.line import StateFolder
from sorter.cli.options import AsJson, show
from sorter.cli.place import By, Line, request, state_of, who
from sorter.core.errors import BadInputError, NotRunningError

CHANGE_WITHIN_S = 240.0

app = typer.Typer(help="Swap a line's recipe or models, and roll back.", no_args_is_help=True)

RecipeFile = Annotated[Path | None, typer.Argument(metavar="[RECIPE]", show_default=False)]
Models = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="[NAME=]FILE", help="In place of the recipe's; repeatable."),
]


@app.command()
def use(
    recipe: RecipeFile = None,
    model: Models = None,
    state: StateFolder = None,
    line: Line = None,
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """Swap in a recipe or models between two items. With neither, the station file's recipe."""
    folder, given = state_of(line, state), candidate(recipe, model)
    try:
        now = request(folder, "recipe", CHANGE_WITHIN_S, by=by, **given)["recipe"]
    except NotRunningError as error:
        if not line:
            raise BadInputError(f"{error}; to choose for its next start, give --line") from None
        from sorter.daemon.choosing import choose_for_next_start

        now = choose_for_next_start(line, folder, who(by), **given)
    show(now, as_json)


@app.command()
def rollback(
    state: StateFolder = None, line: Line = None, by: By = "", as_json: AsJson = False
) -> None:
    """Go back to the recipe and models that were in force before these."""
    show(request(state_of(line, state), "rollback", CHANGE_WITHIN_S, by=by)["recipe"], as_json)


@app.command("show")
def show_recipe(state: StateFolder = None, line: Line = None, as_json: AsJson = False) -> None:
    """Say which recipe and models a running line sorts by."""
    show(request(state_of(line, state), "status")["recipe"], as_json)


def candidate(recipe: Path | None, models: list[str] | None) -> dict[str, Any]:
    """With paths that the daemon can follow from its own working folder."""

    def absolute(argument: str) -> str:
        name, mark, file = argument.partition("=")
        if not file or Path(argument).exists():
            name, mark, file = "", "", argument
        return f"{name}{mark}{Path(file).absolute()}"

    return {
        "file": str(recipe.absolute()) if recipe else "",
        "models": [*map(absolute, models or ())],
    }
