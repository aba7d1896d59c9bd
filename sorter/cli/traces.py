"""Commands that save traces."""

import typer

app = typer.Typer()
