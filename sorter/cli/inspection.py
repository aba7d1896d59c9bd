"""The command that says what a file holds."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from sorter.cli.options import AsJson

_SHOWN = 12


def inspect(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The column, block or sheet to read; * for each column."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say what a spectrum, table, cube, ENVI header, photo, model or trace holds."""
    from sorter.commissioning.contents import contents

    report = contents(file, column)
    if as_json:
        print(json.dumps(report))
        return
    for key, value in report.items():
        if value not in (None, "", [], {}):
            lines = value.split("\n") if key == "recipe_entry" else [_brief(value)]
            # A name from a file must not be able to steer the terminal.
            shown = ("".join(c if c.isprintable() else " " for c in line) for line in lines)
            print(f"{key:16}" + f"\n{'':16}".join(shown))


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_brief(part)}" for key, part in value.items())
    if not isinstance(value, list):
        return str(value)
    if isinstance(value[0] if value else None, float):
        return f"{len(value)}, first {value[0]:.10g}, last {value[-1]:.10g}"
    more = f" and {len(value) - _SHOWN} more" * (len(value) > _SHOWN)
    return ", ".join(map(str, value[:_SHOWN])) + more
