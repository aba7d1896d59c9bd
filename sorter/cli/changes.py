"""Asks before a commissioning command changes the station file, or moves anything."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


def agreed(question: str) -> bool:
    try:
        return typer.confirm(question)
    except typer.Abort:
        print("\nNo answer, so nothing was done. --yes skips the question.", file=sys.stderr)
        raise typer.Exit(1) from None


def require_clear(what: str, yes: bool) -> None:
    if not (yes or agreed(f"This works {what}. Is everyone clear of it?")):
        raise typer.Abort


def offer(path: Path, write: Callable[[], Path], yes: bool, as_json: bool = False) -> str | None:
    """Gives the backup, if it was written. With --json nothing is asked, so only --yes writes."""
    if not (yes or (not as_json and agreed(f"Write to {path}?"))):
        return None
    backup = str(write())
    if not as_json:
        print(f"wrote {path}; it was kept as {backup}")
    return backup
