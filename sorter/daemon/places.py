"""Where a line keeps its state, and the lock on it."""

import fcntl
import os
import time
from pathlib import Path
from typing import TextIO

from sorter.config import installed
from sorter.core.errors import BadInputError

SOCKET_NAME = "control.sock"
LOCK_TRIES = 20  # a killed daemon's journal process holds the lock until it has stored the rest


def own_states() -> Path:
    """Holds the state folders of this user's lines that are not installed."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "sorter")


def state_folder(given: Path | None, station_file: Path, name: str) -> Path:
    """`name` is the station file's own, which an installed line need not go by."""
    line = installed.line_of(station_file)
    return permitted(given or (installed.STATE / line if line else own_states() / name))


def permitted(state: Path) -> Path:
    if line := installed.line_of(state):
        installed.require_service_user(f"the line {line}")
    return state


def lock(folder: Path) -> TextIO:
    """Held until it is closed."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = (folder / "lock").open("w")
    except OSError as error:
        raise BadInputError(f"{folder}: cannot keep state there: {error.strerror}") from None
    for _ in range(LOCK_TRIES):
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return file
        except BlockingIOError:
            time.sleep(0.05)
    file.close()
    raise BadInputError(f"{folder}: another sorter is running this line")
