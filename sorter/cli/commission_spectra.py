"""The commands that set a spectrometer or a line camera up."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sorter.cli.changes import Yes, offer, require_clear
from sorter.cli.commission_cameras import Out, Seconds
from sorter.cli.line import Config, StateFolder
from sorter.core.errors import BadInputError, mistake

if TYPE_CHECKING:
    from sorter.commissioning.site import Site
    from sorter.devices.device import DeviceSpec

RENEWED_WITHIN_S = 120

app = typer.Typer()
Spectral = Annotated[
    str | None, typer.Argument(metavar="[DEVICE]", help="Needed if the line has several.")
]
ByHand = Annotated[bool, typer.Option("--by-hand", help="Leave the PLC's shutter and tile alone.")]


class Shade(StrEnum):
    DARK = "dark"
    WHITE = "white"


@app.command()
def spectrum(
    config: Config,
    device: Spectral = None,
    out: Out = Path("spectrum.png"),
    seconds: Seconds = 30,
    state: StateFolder = None,
) -> None:
    """Plot what a spectrometer or a line camera sees to a PNG."""
    from sorter.commissioning.site import Site
    from sorter.commissioning.spectra import plot

    site = Site(config, state)
    spec = _one(site, device)
    site.claim()
    if site.station.bench and site.station.bench.trigger == "file":
        print(f"Save a spectrum in the watched folder within {seconds:g} s.", flush=True)
    with _failing(spec.name):
        print(f"{spec.name}: {plot(spec, out, seconds)}\nwrote {out}")


@app.command()
def integration(
    config: Config,
    device: Spectral = None,
    ms: Annotated[
        float | None, typer.Option(min=0.001, max=10_000, help="Set this, and report the level.")
    ] = None,
    by_hand: ByHand = False,
    yes: Yes = False,
    state: StateFolder = None,
) -> None:
    """Set the integration time, with the white tile in view."""
    from sorter.commissioning.site import Site
    from sorter.commissioning.spectra import integration_changes

    site = Site(config, state)
    spec = _one(site, device)
    site.claim()
    with _failing(spec.name), _covered(site, Shade.WHITE, by_hand, yes):
        told, changes = integration_changes(site, spec, ms)
    print(f"{spec.name}: {told}", *site.described(changes), sep="\n")
    if changes and offer(site.path, lambda: site.write(changes), yes):
        print("next: take both references again")


@app.command()
def reference(
    config: Config,
    shade: Annotated[Shade, typer.Argument(help="Cover the optics, or put the tile in view.")],
    device: Annotated[str | None, typer.Argument(metavar="[DEVICE]", help="Default: all.")] = None,
    afresh: Annotated[
        bool, typer.Option("--afresh", help="Accept a white unlike the last: a new lamp or tile.")
    ] = False,
    by_hand: ByHand = False,
    yes: Yes = False,
    state: StateFolder = None,
) -> None:
    """Take a dark or a white reference. A running daemon pauses its feeder, and takes it itself."""
    from sorter.commissioning.site import Site
    from sorter.commissioning.spectra import take_reference
    from sorter.daemon.asking import ask
    from sorter.daemon.places import SOCKET_NAME

    site = Site(config, state)
    specs = [each for each in _spectral(site).values() if device in (None, each.name, each.station)]
    specs = specs or [_one(site, device)]
    try:
        site.claim()
    except BadInputError as error:
        if not (site.state / SOCKET_NAME).exists():
            raise
        if device or afresh:
            raise BadInputError(f"{error}; stop it to use DEVICE or --afresh") from None
        reply = ask(site.state / SOCKET_NAME, shade.value, RENEWED_WITHIN_S)
        refused = reply.get("refused", {"daemon": reply.get("error")})
        for name in reply.get("taken", ()):
            print(f"{name}: {shade} reference taken")
        for name, why in refused.items():
            print(f"failed: {name}: {why}", file=sys.stderr)
        raise typer.Exit(bool(refused)) from None
    failed = False
    with _failing("the PLC"), _covered(site, shade, by_hand, yes):
        for spec in specs:
            try:
                with _failing(spec.name):
                    print(f"{spec.name}: {take_reference(spec, shade.value, afresh)}")
            except typer.Exit:
                failed = True
    raise typer.Exit(failed)


def _covered(site: "Site", shade: Shade, by_hand: bool, yes: bool) -> AbstractContextManager[None]:
    from sorter.commissioning.pulse import holding
    from sorter.core.signals import SHUTTER, TILE, outputs

    cover = TILE if shade is Shade.WHITE else SHUTTER
    if by_hand or cover not in outputs(site.line):
        return nullcontext()
    require_clear(f"the {cover.kind}", yes)
    return holding(site, cover)


def _spectral(site: "Site") -> dict[str, "DeviceSpec"]:
    if not (specs := {name: spec for name, spec in site.devices.items() if not spec.view}):
        raise BadInputError(f"{site.path}: has no spectrometer or line camera")
    return specs


def _one(site: "Site", name: str | None) -> "DeviceSpec":
    from sorter.config.toml_file import one_of

    specs = _spectral(site)
    if name not in specs and (name or len(specs) > 1):
        raise BadInputError(mistake(site.path, "DEVICE", name or "not given", one_of(specs)))
    return specs[name or next(iter(specs))]


@contextmanager
def _failing(name: str) -> Iterator[None]:
    from sorter.commissioning.conversation import PlcError
    from sorter.devices.device import DeviceError
    from sorter.sensing.references import RefusedError

    try:
        yield
    except (DeviceError, PlcError, RefusedError) as error:
        print(f"failed: {name}: {error}", file=sys.stderr)
        raise typer.Exit(1) from None
