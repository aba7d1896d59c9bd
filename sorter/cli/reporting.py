"""Commands that report on what a line has sorted."""

import typer

app = typer.Typer()
