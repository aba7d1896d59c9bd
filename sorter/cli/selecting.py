"""The options that choose a lot, a shift or a period, for `records.reports.selection.selected`."""

from typing import Annotated

import typer

LotName = Annotated[
    str | None,
    typer.Option("--lot", metavar="LOT", help="A lot's name, its number (5 or #5), or `last`."),
]
Shift = Annotated[
    str | None,
    typer.Option(
        "--shift", metavar="NAME", help="A shift of the station file, `current` or `last`."
    ),
]
Date = Annotated[
    str | None,
    typer.Option(
        "--date", metavar="DATE", help="The day that --shift starts on; alone, that whole day."
    ),
]
From = Annotated[
    str | None,
    typer.Option(
        "--from", metavar="TIME", help='Local time: 2026-03-14, "2026-03-14 06:30" or yesterday.'
    ),
]
To = Annotated[
    str | None,
    typer.Option("--to", metavar="TIME", help="As --from. A date alone includes that day."),
]
