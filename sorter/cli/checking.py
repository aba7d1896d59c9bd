"""Commands that record hand checks: audits and shift tests."""

import typer

app = typer.Typer()
