"""The commands that set a camera up."""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sorter.cli.changes import Yes, offer
from sorter.cli.line import Config, StateFolder
from sorter.cli.options import AsJson
from sorter.core.errors import BadInputError, mistake

if TYPE_CHECKING:
    from sorter.commissioning.camera_site import CameraSite, Outcome

MOST_SECONDS = 600


def _seconds(value: float) -> float:
    if not 0 <= value <= MOST_SECONDS:
        raise typer.BadParameter(f"must be from 0 to {MOST_SECONDS}")
    return value


def _png(path: Path) -> Path:
    if path.suffix.lower() != ".png" or not path.parent.is_dir():
        raise typer.BadParameter("must end in .png, in a folder that exists")
    return path


app = typer.Typer()
Camera = Annotated[
    str | None, typer.Argument(metavar="[DEVICE]", help="Needed if the line has several cameras.")
]
Out = Annotated[
    Path, typer.Option(metavar="FILE.png", callback=_png, help="Where to write the picture.")
]
Seconds = Annotated[float, typer.Option(callback=_seconds, help="How long to watch, at most.")]


@app.command()
def snap(
    config: Config,
    device: Camera = None,
    out: Out = Path("snap.png"),
    mask: Annotated[
        bool, typer.Option("--mask", help="Draw the lanes, and each item's outline and measures.")
    ] = False,
    wait: Annotated[
        float, typer.Option(metavar="S", callback=_seconds, help="Wait so long for a whole item.")
    ] = 0,
    state: StateFolder = None,
    as_json: AsJson = False,
) -> None:
    """Write one of a camera's frames to a PNG."""
    from sorter.commissioning import sightings

    _run(lambda eye: sightings.snap(eye, out, mask, wait), config, device, state, out, as_json)


@app.command()
def exposure(
    config: Config,
    device: Camera = None,
    ms: Annotated[float | None, typer.Option(help="Set this, and report the levels.")] = None,
    seconds: Annotated[
        float, typer.Option(callback=_seconds, help="How long to watch at each setting.")
    ] = 2,
    yes: Yes = False,
    state: StateFolder = None,
    as_json: AsJson = False,
) -> None:
    """Set a camera's exposure and gain, with the brightest product in view or riding past."""
    from sorter.commissioning.exposure import exposure

    _run(lambda eye: exposure(eye, ms, seconds), config, device, state, None, as_json, yes)


@app.command()
def scale(
    config: Config,
    length_mm: Annotated[float, typer.Option(help="The object's length along the belt.")],
    device: Camera = None,
    seconds: Seconds = 30,
    out: Out = Path("scale.png"),
    yes: Yes = False,
    state: StateFolder = None,
    as_json: AsJson = False,
) -> None:
    """Set a camera's mm per pixel, from an object of known length."""
    from sorter.commissioning.sightings import scale

    if not 0 < length_mm <= 10_000:
        raise BadInputError(mistake("scale", "--length-mm", length_mm, "must be over 0, to 10000"))
    _run(lambda eye: scale(eye, length_mm, seconds, out), config, device, state, out, as_json, yes)


@app.command()
def lanes(
    config: Config,
    device: Camera = None,
    edges: Annotated[
        str | None, typer.Option(metavar="FROM-TO,...", help="Pixels across the belt, by lane.")
    ] = None,
    seconds: Seconds = 30,
    out: Out = Path("lanes.png"),
    yes: Yes = False,
    state: StateFolder = None,
    as_json: AsJson = False,
) -> None:
    """Set where a camera sees its lanes: as given, or from an item in the middle of each."""
    from sorter.commissioning.sightings import lanes

    pairs = None
    if edges is not None:
        found = [re.fullmatch(r" *(\d{1,5}) *- *(\d{1,5}) *", pair) for pair in edges.split(",")]
        if not all(found):
            raise BadInputError(mistake("lanes", "--edges", edges, "must be like 40-500,540-1000"))
        pairs = [[int(edge) for edge in pair.groups()] for pair in found if pair]
    _run(lambda eye: lanes(eye, pairs, seconds, out), config, device, state, out, as_json, yes)


@app.command()
def background(
    config: Config,
    device: Camera = None,
    seconds: Annotated[
        float, typer.Option(callback=_seconds, help="How long to watch: best, a turn of the belt.")
    ] = 10,
    contrast: Annotated[
        int | None, typer.Option(min=1, max=254, help="Use this, in place of the least that does.")
    ] = None,
    out: Out = Path("background.png"),
    yes: Yes = False,
    state: StateFolder = None,
    as_json: AsJson = False,
) -> None:
    """Take a camera's picture of the belt, running and empty, and set its contrast."""
    from sorter.commissioning.take_background import take_background as take

    _run(lambda eye: take(eye, seconds, contrast, out), config, device, state, out, as_json, yes)


@app.command()
def white_balance(
    config: Config,
    device: Camera = None,
    seconds: Seconds = 30,
    out: Out = Path("white-balance.png"),
    yes: Yes = False,
    state: StateFolder = None,
    as_json: AsJson = False,
) -> None:
    """Set a camera's white balance, from a white or grey card on the belt."""
    from sorter.commissioning.white_balance import white_balance

    _run(lambda eye: white_balance(eye, seconds, out), config, device, state, out, as_json, yes)


def _run(
    step: "Callable[[CameraSite], Outcome]",
    config: str,
    device: str | None,
    state: Path | None,
    out: Path | None,
    as_json: bool,
    yes: bool = False,
) -> None:
    from sorter.commissioning.camera_site import CameraSite
    from sorter.commissioning.site import Site
    from sorter.devices.device import DeviceError

    eye = CameraSite(site := Site(config, state), device)
    site.claim()
    try:
        outcome = step(eye)
    except DeviceError as error:
        if as_json:
            print(json.dumps({"cause": error.cause, "remedy": error.remedy}, indent=2))
        print(f"failed: {eye.spec.name}: {error}", file=sys.stderr)
        raise typer.Exit(1) from None
    changes, backup = site.described(outcome.changes), None
    if not as_json:
        print(*outcome.lines, *[f"wrote {out}"] * bool(out), *changes, sep="\n")
    if changes:
        backup = offer(site.path, lambda: eye.write(outcome), yes, as_json)
    if as_json:
        print(json.dumps({**outcome.report, "changes": changes, "backup": backup}, indent=2))
    elif backup and outcome.then:
        print(f"next: {outcome.then}")
