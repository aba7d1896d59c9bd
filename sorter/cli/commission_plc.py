"""The commands that find the PLC, and try its link, inputs and jets."""

import typer

app = typer.Typer()
