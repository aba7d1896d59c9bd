"""The date that ages are counted to. A wall clock that jumps ahead must not age everything."""

import os
import time
from contextlib import suppress
from pathlib import Path

from sorter.core.units import DAY_NS, SECOND

FILE_NAME = "aged"  # empty: its own time is the date, which a full disk can still take
BELIEVED_NS = 3 * DAY_NS  # a weekend
CATCH_UP = 24  # a longer jump is believed a day for each hour of running
NOTE_EVERY_NS = 600 * SECOND
UNSET_NS = 1_700_000_000 * SECOND  # a clock from before this has not been set


class Calendar:
    def __init__(self, state: Path) -> None:
        self._path = state / FILE_NAME
        self._known_ns: int | None = None
        self._asked_ns, self._noted_ns = time.monotonic_ns(), 0

    def now_ns(self) -> int:
        wall_ns, asked_ns = time.time_ns(), time.monotonic_ns()
        if wall_ns < UNSET_NS:
            return wall_ns
        if self._known_ns is None:
            self._known_ns = self._path.lstat().st_mtime_ns if self._path.exists() else wall_ns
        if wall_ns - self._known_ns > BELIEVED_NS:
            self._known_ns += CATCH_UP * (asked_ns - self._asked_ns)
        else:
            self._known_ns = max(self._known_ns, wall_ns)
        self._asked_ns = asked_ns
        if self._known_ns > self._noted_ns + NOTE_EVERY_NS:
            self._noted_ns = self._known_ns
            with suppress(OSError):
                self._path.touch()
                os.utime(self._path, ns=(self._known_ns, self._known_ns))
        return min(self._known_ns, wall_ns)
