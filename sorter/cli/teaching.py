"""Commands that teach a line new product."""

import typer

app = typer.Typer()
