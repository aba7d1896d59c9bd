"""The command that scores a model."""

from pathlib import Path
from typing import Annotated

import typer

from sorter.cli.options import AsJson, DataPath, ModelPath, needing, show


def evaluate(
    model: ModelPath,
    data: DataPath,
    target: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The true values, if not named as in training."),
    ] = None,
    plots: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write PNG plots into this folder.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on labelled data, and time it."""
    from sorter.config.plugins import load
    from sorter.inference.model import Model
    from sorter.inference.predictions import read_for

    opened = Model(model)
    rows = read_for(opened, data, labelled=True, target=target)
    with needing():
        report = load("training", "evaluate")(opened, rows, plots=plots)
    show(report, as_json)
