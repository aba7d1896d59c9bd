"""The commands that measure where the stations and jets are."""

import typer

app = typer.Typer()
