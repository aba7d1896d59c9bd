"""The commands that measure where the stations and jets are, and the line to practise them on."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from sorter.cli.line import Config, StateFolder
from sorter.cli.terminal import Terminal

app = typer.Typer()


@app.command()
def geometry(
    config: Config,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A station, a jet, `stations` or `jets`. Repeatable."),
    ] = None,
    lane: Annotated[int, typer.Option(metavar="N", help="Where the test pieces go.")] = 1,
    one_speed: Annotated[
        bool, typer.Option("--one-speed", help="For a belt that only ever has its usual speed.")
    ] = False,
    ask: Annotated[
        bool, typer.Option("--ask", help="Ask for hits and misses even at a confirming eye.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Write each change without asking.")] = False,
    state: StateFolder = None,
) -> None:
    """Find each station's offset and delay, and each jet's offset and lag, with test pieces."""
    from sorter.commissioning.conversation import PlcError
    from sorter.commissioning.geometry.course import Course
    from sorter.commissioning.site import Site

    course = Course(Site(config, state), Terminal(), only or (), lane, one_speed, ask, yes)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        raise typer.Exit(0 if course.run() else 1)
    except PlcError as error:
        print(f"error: {error}; run `sorter doctor`", file=sys.stderr)
    except (KeyboardInterrupt, EOFError):
        print("Stopped. What was written stays; --only does the rest.", file=sys.stderr)
    raise typer.Exit(1)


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

    terminal = Terminal()
    scenario = prepare(config, items=sys.maxsize, seed=seed, say=terminal.say, emulate=emulate)
    practise(scenario, out, misplace, terminal.say, terminal.answer)
