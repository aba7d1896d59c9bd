"""The commands that try the PLC's inputs and outputs."""

import contextlib
import json
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from sorter.cli.changes import Yes, require_clear
from sorter.cli.line import Config, StateFolder
from sorter.cli.options import AsJson

app = typer.Typer()


@app.command()
def pulse(
    config: Config,
    output: Annotated[
        str, typer.Argument(metavar="EXIT", help="An exit's name, or lamp, shutter or tile.")
    ],
    lane: Annotated[int, typer.Option(metavar="N", help="From 1.")] = 1,
    ms: Annotated[
        int | None, typer.Option(metavar="N", help="How long. Default: a jet's pulse_ms, or 2 s.")
    ] = None,
    yes: Yes = False,
    state: StateFolder = None,
) -> None:
    """Pulse one jet, or switch the lamp, shutter or tile. Refused while the line sorts."""
    from sorter.commissioning.pulse import order_of, work
    from sorter.commissioning.site import Site
    from sorter.core.signals import named

    site = Site(config, state)
    order = order_of(site, output, lane, ms)
    site.claim()
    require_clear(f"the {named(site.line, order.signal)} for {order.ms} ms", yes)
    with _failing():
        print(work(site, order))


@app.command()
def inputs(
    config: Config,
    seconds: Annotated[
        float, typer.Option(metavar="S", help="How long to watch, unless Ctrl-C ends it.")
    ] = 60,
    as_json: AsJson = False,
    state: StateFolder = None,
) -> None:
    """Watch each input's level, the belt and each item's length. The feeder gets no permit."""
    from sorter.commissioning.inputs import Watch
    from sorter.commissioning.site import Site

    site = Site(config, state)
    watch = Watch(site.line, lambda text: None if as_json else print(text, flush=True))
    with _failing(), contextlib.suppress(KeyboardInterrupt):
        watch.run(site, seconds)
    if as_json:
        print(json.dumps(watch.report, indent=2))


@contextlib.contextmanager
def _failing() -> Iterator[None]:
    from sorter.commissioning.conversation import PlcError

    try:
        yield
    except PlcError as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(1) from None
