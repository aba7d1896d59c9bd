"""The commands that set a camera up."""

import typer

app = typer.Typer()
