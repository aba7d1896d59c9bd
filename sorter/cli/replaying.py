"""The command that replays a trace."""

import typer

app = typer.Typer()
