"""A line's state folder: its lock, its journal, its socket and the operator's last wish."""

import fcntl
import os
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TextIO

from sorter.core.errors import BadInputError, mistake
from sorter.core.events import Resumed
from sorter.core.modes import Wish
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord
from sorter.core.units import HostNs
from sorter.core.wire import MAX_REGISTERS
from sorter.records.journal import FILE_NAME, Journal

SOCKET_NAME = "control.sock"
MAX_SOCKET_PATH = 107


def default_folder(line_name: str) -> Path:
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(home) / "sorter" / line_name


def lock(folder: Path) -> TextIO:
    """Held until it is closed."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = (folder / "lock").open("w")
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise BadInputError(f"{folder}: another sorter is running this line") from None
    except OSError as error:
        raise BadInputError(f"{folder}: cannot keep state there: {error.strerror}") from None
    return file


def resumed(now: HostNs, heard_ns: HostNs, last: Sequence[ItemRecord]) -> Resumed:
    """From the journal's last items, of which the PLC may still hold the reports."""
    boot = last[-1].boot if last else None
    ended = [r for r in last if r.boot == boot and r.reason is not Reason.SHUT_DOWN]
    return Resumed(now, min(heard_ns, now), boot, tuple((r.lane - 1, r.tag) for r in ended))


class State:
    def __init__(self, folder: Path) -> None:
        self.journal, self.socket = folder / FILE_NAME, folder / SOCKET_NAME
        self._wish = folder / "wish"
        if len(os.fsencode(self.socket)) > MAX_SOCKET_PATH:
            most = MAX_SOCKET_PATH - len(SOCKET_NAME) - 1
            raise BadInputError(f"{folder}: a state folder's path is limited to {most} bytes")
        self._lock = lock(folder)
        with closing(Journal(self.journal)) as journal:
            time_ns, records = journal.last_items(MAX_REGISTERS)
        now = time.monotonic_ns()
        heard_ns = now - (time.time_ns() - time_ns)
        self.earlier_run = resumed(now, heard_ns, records) if time_ns else None

    def wish(self) -> Wish:
        if not self._wish.exists():
            return Wish.START
        text = self._wish.read_text(errors="replace").strip()
        if text not in tuple(Wish):
            raise BadInputError(mistake(self._wish, "content", text, f"one of {', '.join(Wish)}"))
        return Wish(text)

    def remember(self, wish: Wish) -> None:
        draft = self._wish.with_suffix(".new")
        with draft.open("w") as file:
            file.write(f"{wish}\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._wish)
