"""The command that says how a line is doing."""

import json
from typing import Annotated

import typer

from sorter.cli.line import StateFolder
from sorter.cli.options import AsJson
from sorter.cli.place import Line, state_of
from sorter.core.errors import BadInputError


def status(
    config: Annotated[
        str | None,
        typer.Argument(metavar="CONFIG", help="The same as --line.", show_default=False),
    ] = None,
    state: StateFolder = None,
    line: Line = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Look every second, until Ctrl-C.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Say how a line is doing. Exits with 1 if it is in fault, or no daemon answers."""
    from sorter.cli.status_text import picture
    from sorter.cli.watching import keep_watch, look, unheard

    try:
        if config and line and config != line:
            raise BadInputError(f"which line? {config!r} and --line {line!r} were both given")
        folder = state_of(config or line, state)
        if watch:
            keep_watch(folder, as_json)
            return
        seen = look(folder)
    except BadInputError as error:
        if as_json:
            print(json.dumps(unheard(str(error)).status))
        raise
    print(json.dumps(seen.status, indent=2) if as_json else "\n".join(picture(*seen)))
    raise typer.Exit(0 if seen.well else 1)
