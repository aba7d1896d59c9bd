"""Asks before a commissioning command changes the station file."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

Yes = Annotated[bool, typer.Option("--yes", help="Write the change without asking.")]


def offer(path: Path, write: Callable[[], Path], yes: bool, as_json: bool = False) -> str | None:
    """Gives the backup, if it was written. With --json nothing is asked, so only --yes writes."""
    if not (yes or (not as_json and typer.confirm(f"Write to {path}?"))):
        return None
    backup = str(write())
    if not as_json:
        print(f"wrote {path}; it was kept as {backup}")
    return backup
