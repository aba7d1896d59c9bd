"""The command that tests a driver."""

from typing import Annotated

import typer

from sorter.cli.doctor import report_findings
from sorter.cli.line import Config, StateFolder
from sorter.cli.options import AsJson

app = typer.Typer()


@app.command()
def conformance(
    config: Config,
    device: Annotated[str, typer.Argument(metavar="DEVICE", help="Its name in the station file.")],
    state: StateFolder = None,
    as_json: AsJson = False,
) -> None:
    """Test a device's driver. One that waits for a pulse or a file must be given nine."""
    from sorter.commissioning.conformance import conform
    from sorter.commissioning.site import Site

    site = Site(config, state)
    spec = site.device(device)
    site.claim()
    report_findings(conform(spec), as_json)
