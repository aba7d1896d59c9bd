"""Commands that join a laboratory's values to the line's readings."""

import typer

app = typer.Typer()
