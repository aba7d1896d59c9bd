"""Deletes old traces and pictures, by their age and by their share of the disk."""

import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from sorter.core.errors import BadInputError
from sorter.core.units import DAY_NS, HOUR_NS, MINUTE_NS
from sorter.records import kept
from sorter.records.calendar import Calendar
from sorter.records.holdings import Holding, delete, holdings
from sorter.records.pruning import Pruner
from sorter.records.rolling import MAX_FILE_BYTES
from sorter.records.schema import FILE_NAME
from sorter.records.topics import FOLDER, Keeping, reserve_of

LOOK_EVERY_S, SWEEP_EVERY_S = 0.5, 30.0
MIN_FILE_BYTES = 256 << 10
FILES = 8  # at least, that the room is divided into. The room of one is kept free for writing
FLIGHTS = 1 / 4  # of the room, for saved flights; and as much for the minutes of the next


class Retention:
    def __init__(
        self, state: Path, settings: Keeping, in_use: Callable[[], Collection[Path | None]] = tuple
    ) -> None:
        self.low_disk = ""  # why nothing more may be written
        self.file_bytes = MAX_FILE_BYTES
        self.hold_ns = 0  # how far back a flight that is still to be saved reaches
        self._state, self._settings, self._in_use = state, settings, in_use
        self._calendar, self._pruner = Calendar(state), Pruner(state / FILE_NAME)
        self._wake = threading.Event()
        self._written = self._free = 0
        self._swept_s = -SWEEP_EVERY_S

    def wrote(self, size: int) -> None:
        self._written += size
        if self._written > self.file_bytes // 2:
            self._wake.set()

    def run(self) -> None:
        while True:
            # The recorder and the journal each raise an alarm of their own for a failing disk.
            with suppress(OSError, sqlite3.Error, BadInputError):
                moved = abs(shutil.disk_usage(self._state).free - self._free)
                due = time.monotonic() > self._swept_s + SWEEP_EVERY_S
                if due or self.low_disk or max(moved, self._written) > self.file_bytes // 2:
                    self.sweep()
                if days := self._settings.journal_days:
                    self._pruner.step(self._calendar.now_ns() - int(days * DAY_NS))
            self._wake.wait(LOOK_EVERY_S)
            self._wake.clear()

    def sweep(self) -> None:
        self._swept_s, self._written = time.monotonic(), 0
        settings, trusted_ns = self._settings, self._calendar.now_ns()
        flight_ns = time.time_ns() - max(int(settings.flight_min * MINUTE_NS), self.hold_ns)
        cutoffs = {
            "trace": min(trusted_ns - int(settings.trace_days * DAY_NS), flight_ns),
            "pictures": trusted_ns - int(settings.picture_days * DAY_NS),
            "flight": 0,
            "draft": time.time_ns() - HOUR_NS,
        }
        held = [
            h for h in holdings(self._state) if not (h.to_ns < cutoffs[h.kind] and self._drop(h))
        ]
        disks: dict[int, tuple[Path, list[Holding]]] = {}  # a folder may be a disk of its own
        for name in FOLDER, kept.FOLDER:
            folder = self._state / name if (self._state / name).is_dir() else self._state
            _, own = disks.setdefault(folder.stat().st_dev, (folder, []))
            own += [each for each in held if (each.kind == "pictures") == (name == kept.FOLDER)]
        rooms, whys = zip(*[self._fit(*each, flight_ns) for each in disks.values()], strict=True)
        self.file_bytes = min(max(min(rooms) // FILES, MIN_FILE_BYTES), MAX_FILE_BYTES)
        self.low_disk, self._free = max(whys), shutil.disk_usage(self._state).free

    def _fit(self, folder: Path, held: list[Holding], flight_ns: int) -> tuple[int, str]:
        """Returns the room that these may take, and why the disk is low, if it is."""
        total, _, free = shutil.disk_usage(folder)
        reserve, ours = reserve_of(total), sum(each.size for each in held)
        spare = ours + free - reserve
        room = min(int(total * self._settings.max_disk_percent / 100), spare)
        aim = room - min(room // FILES, MAX_FILE_BYTES)
        for each in _in_turn(held, flight_ns, room * FLIGHTS) if ours > aim else ():
            if ours <= aim:
                break
            if each.path not in self._in_use():
                ours -= each.size
                spare -= 0 if self._drop(each) else each.size
        least = min(reserve // FILES, 64 << 20) * (2 if self.low_disk else 1)
        why = f"{(free if spare < 0 else spare + reserve) // 10**6} MB are free or can be freed"
        return room, f"{why}, and {reserve // 10**6} MB are kept for the journal" * (spare < least)

    def _drop(self, holding: Holding) -> bool:
        return holding.path not in self._in_use() and delete(holding)


def _in_turn(held: list[Holding], flight_ns: int, part: float) -> list[Holding]:
    """Traces, pictures, the flight recorder's minutes, its saved flights.

    Those last two come last only within their `part`, or alarms would push out all else.
    """
    minutes = _newest([h for h in held if h.kind == "trace" and h.to_ns >= flight_ns], part)
    flights = [each for each in held if each.kind == "flight"]
    last = [*minutes, *(_newest(flights, part) or flights[-1:])]
    late = set(last)
    first = (h for kind in ("flight", "trace", "pictures") for h in held if h.kind == kind)
    return [*(each for each in first if each not in late), *last]


def _newest(held: Iterable[Holding], room: float) -> list[Holding]:
    fitting = []
    for each in reversed([*held]):
        if (room := room - each.size) < 0:
            break
        fitting.append(each)
    return fitting[::-1]
