"""The command that replays a trace."""

import gc
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from sorter.cli.options import AsJson
from sorter.cli.selecting import Date, From, LotName, Shift, To
from sorter.core.errors import BadInputError

app = typer.Typer()


@app.command()
def replay(
    traces: Annotated[
        list[Path],
        typer.Argument(metavar="TRACE", help="MCAP files, a folder of them, or a state folder."),
    ],
    recipe: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Show what this recipe would have done.")
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]FILE", help="Put this in the place of one of the models."),
    ] = None,
    recompute: Annotated[
        bool,
        typer.Option(
            "--recompute", help="Run the recorded models again, and compare their outputs."
        ),
    ] = False,
    lot: LotName = None,
    shift: Shift = None,
    date: Date = None,
    from_: From = None,
    to: To = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every change to this table.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run a trace through the core again, as it was or with another recipe or model."""
    from sorter.cli.replay_output import show_replay
    from sorter.simulator.replay import driving
    from sorter.simulator.replay.sources import source_of

    source, candidate = source_of(traces, lot, shift, date, from_, to), None
    if recipe or model:
        from sorter.simulator.replay.candidate import Candidate

        candidate = Candidate(recipe, model or (), recompute)
    elif recompute:
        raise BadInputError("--recompute needs the models' files: give --recipe or --model")
    gc.freeze()
    gc.set_threshold(20_000)  # not off: each restored core is a cycle, and a shift has a thousand
    outcome = show_replay(partial(driving.replay, source, candidate), csv, as_json)
    raise typer.Exit(0 if outcome.passed else 1)
