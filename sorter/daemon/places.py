"""Where a line keeps its state, and the lock on it."""

import fcntl
import os
import time
from pathlib import Path
from typing import TextIO

from sorter.core.errors import BadInputError

SOCKET_NAME = "control.sock"
LOCK_TRIES = 20  # a killed daemon's journal process holds the lock until it has stored the rest


def default_folder(line_name: str) -> Path:
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(home) / "sorter" / line_name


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
