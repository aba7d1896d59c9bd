"""The commands that set a line up."""

from pathlib import Path
from typing import Annotated

import typer

from sorter.cli import (
    commission_cameras,
    commission_drivers,
    commission_geometry,
    commission_link,
    commission_plc,
    commission_spectra,
)
from sorter.cli.line import Config, StateFolder
from sorter.cli.place import By, request, state_of

app = typer.Typer(help="Set a line up.", no_args_is_help=True, rich_markup_mode=None)
for module in (
    commission_link,
    commission_plc,
    commission_cameras,
    commission_spectra,
    commission_geometry,
    commission_drivers,
):
    app.add_typer(module.app)


@app.command()
def optics(
    config: Config,
    device: Annotated[str, typer.Argument(metavar="DEVICE", help="As the alarm names it.")],
    state: StateFolder = None,
    by: By = "",
) -> None:
    """Tell the running line that a device's light and lens are good as they are now."""
    request(state_of(config, state), "optics", by=by, device=device)
    print(f"{device}: its light and lens are held against how they are now")


@app.command()
def plc_program(
    config: Config,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the files.")],
) -> None:
    """Write the S7-200's program, symbol table, wiring list and System Block settings."""
    from sorter.commissioning.plc_program import write_program

    written = write_program(config, out)
    print("\n".join(f"wrote {path}" for path in written))
    if any(path.suffix == ".awl" for path in written):
        print("It has not run on a real CPU: read system-block.txt, and run the bench test first.")
