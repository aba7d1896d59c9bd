"""The command that runs a model on a data set."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from sorter.cli.data_options import Belt, Column, TilePx, reading
from sorter.cli.options import DataPath, ModelPath
from sorter.core.errors import BadInputError, mistake


def predict(
    model: ModelPath,
    data: DataPath,
    tile_px: TilePx = None,
    maps: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a map of each picture's tiles here.")
    ] = None,
    pixels: Annotated[
        bool, typer.Option("--pixels", help="Classify each pixel of a cube's item, not their mean.")
    ] = False,
    column: Column = None,
    belt_reflectance: Belt = None,
) -> None:
    """Print a CSV of the model's prediction for each row or file, in input order."""
    from sorter.inference.maps import Maps
    from sorter.inference.opening import open_model
    from sorter.inference.prediction_table import write_predictions
    from sorter.inference.predictions import doubts, judge_rows, read_for, tell
    from sorter.inference.shares import check_parts, judge_cubes, judge_pictures

    opened = open_model(model)
    tile_px = tile_px or opened.card.tile_px
    check_parts(opened, tile_px, pixels)
    if maps and not tile_px:
        raise BadInputError(mistake("predict", "--maps", str(maps), "needs --tile-px"))
    how = reading("predict", column, belt_reflectance)
    with read_for(opened, data, labelled=False, check_pixels=bool(maps), **how) as rows:
        if tile_px:
            outputs = list(judge_pictures(opened, rows, tile_px, Maps(maps) if maps else None))
        else:
            outputs = list((judge_cubes if pixels else judge_rows)(opened, rows))
    write_predictions(rows.ids, outputs, opened.flags_unknown, sys.stdout)
    tell(doubts(opened.card, outputs))
