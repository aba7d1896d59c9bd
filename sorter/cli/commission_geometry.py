"""The commands that measure where the stations and jets are, and the line to practise them on."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from sorter.cli.line import Config

app = typer.Typer()
say = partial(print, flush=True)


@app.command()
def practice(
    config: Config,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write its station file.")],
    emulate: Annotated[
        bool, typer.Option("--emulate", help="Reach the devices through the vendors' libraries.")
    ] = False,
    misplace: Annotated[
        bool, typer.Option("--misplace", help="Write wrong offsets, delays and valve lags.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", min=0)] = 0,
) -> None:
    """Keep a simulated line standing, to try any other command on from another terminal."""
    from sorter.simulator.practice import practise
    from sorter.simulator.scenario import prepare

    options = {"emulate": True} if emulate else {}
    scenario = prepare(config, items=sys.maxsize, seed=seed, say=say, **options)
    practise(scenario, out, misplace, say)
