"""The options that say how to read a data set."""

from typing import Annotated, Any

import typer

from sorter.core.errors import BadInputError, mistake

TilePx = Annotated[
    int | None,
    typer.Option(min=8, max=4096, metavar="N", help="Cut each picture into tiles of this side."),
]
Column = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Of exports, the column or block; of a workbook, the sheet."),
]
Belt = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="LOW HIGH", help="What is belt in a cube, as in the station file."),
]


def reading(command: str, column: str | None, belt: tuple[float, float] | None) -> dict[str, Any]:
    """As `read_data_set` and `read_for` take them."""
    if belt and not belt[0] < belt[1]:
        raise BadInputError(mistake(command, "--belt-reflectance", belt, "the lower comes first"))
    return {"column": column, "belt_reflectance": belt}
