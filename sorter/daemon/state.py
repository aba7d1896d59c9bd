"""What a run takes over from the last: its items, its lot and the operator's wish."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from sorter.core.errors import BadInputError, mistake
from sorter.core.events import Resumed
from sorter.core.line import Line
from sorter.core.modes import Wish
from sorter.core.reasons import Reason
from sorter.core.record import GapRecord, ItemRecord
from sorter.core.units import SECOND, HostNs
from sorter.core.wire import MAX_REGISTERS
from sorter.daemon.places import SOCKET_NAME, lock
from sorter.daemon.whole_file import write_whole
from sorter.records.journal import LEFT_ON_THE_BELT, Journal
from sorter.records.lots import Lots
from sorter.records.queries import last_run
from sorter.records.rows import select
from sorter.records.schema import FILE_NAME, reading
from sorter.records.tallies import summaries

MAX_SOCKET_PATH = 107
WISH_FILE = "wish"


def resumed(now: HostNs, heard_ns: HostNs, last: Sequence[ItemRecord]) -> Resumed:
    """From the journal's last items, of which the PLC may still hold the reports."""
    boot = last[-1].boot if last else None
    ended = [r for r in last if r.boot == boot and r.reason is not Reason.SHUT_DOWN]
    return Resumed(now, min(heard_ns, now), boot, tuple((r.lane - 1, r.tag) for r in ended))


def killed_gap(now: HostNs, alive_ns: HostNs, line: Line) -> GapRecord:
    """From when an item that was on the belt at the last sign of life may have passed the eye."""
    on_belt_ns = int(SECOND * (line.clear_mm + line.longest_mm()) / line.min_speed)
    return GapRecord(now, min(alive_ns, now) - on_belt_ns, Reason.KILLED)


def read_wish(folder: Path) -> Wish:
    if not (path := folder / WISH_FILE).exists():
        return Wish.START
    text = path.read_text(errors="replace").strip()
    if text not in tuple(Wish):
        raise BadInputError(mistake(path, "content", text, f"one of {', '.join(Wish)}"))
    return Wish(text)


class State:
    def __init__(self, folder: Path) -> None:
        self.journal, self.socket = folder / FILE_NAME, folder / SOCKET_NAME
        self._wish = folder / WISH_FILE
        if len(os.fsencode(self.socket)) > MAX_SOCKET_PATH:
            most = MAX_SOCKET_PATH - len(SOCKET_NAME) - 1
            raise BadInputError(f"{folder}: a state folder's path is limited to {most} bytes")
        self.lock = lock(folder)
        Journal(self.journal).close()
        with reading(self.journal) as database:
            rows = [*select(database, "ORDER BY place DESC LIMIT ?", (MAX_REGISTERS,))][::-1]
            self.last_item = database.execute("SELECT max(item) FROM items").fetchone()[0] or 0
            self.lots, self._last = Lots(database), last_run(database)
            sums = summaries(database, [lot.id for lot in self.lots.open])
            clause = "WHERE place > ? AND reason = ?"
            since = (rows[-1].place if rows else 0) - LEFT_ON_THE_BELT
            left = (row.record for row in select(database, clause, (since, Reason.SHUT_DOWN.value)))
            self.left_open = {(r.boot, r.lane, r.tag) for r in left}  # their ends may yet be heard
        self.lot_exits = {lot: each.exits for lot, each in sums.items()}
        now = time.monotonic_ns()
        epoch_ns = time.time_ns() - now
        # Runs keep their order even if the clock was put back.
        self.run = max(now + epoch_ns, self._last.run + 1 if self._last else 0)
        self.earlier_run: Resumed | None = None
        self.gap: GapRecord | None = None
        if last := self._last:
            heard_ns = rows[-1].time_ns if rows else last.alive_ns
            self.earlier_run = resumed(now, heard_ns - epoch_ns, [row.record for row in rows])
            if not last.ended:
                self.gap = GapRecord(now, min(last.alive_ns - epoch_ns, now), Reason.KILLED)

    def require_same_kind(self, simulated: bool) -> None:
        """Made-up items must never count as a plant's."""
        if self._last and self._last.record.simulated != simulated:
            held = "a real line's" if simulated else "a simulated line's"
            raise BadInputError(f"{self.journal}: it holds {held} records; use another --state")

    def wish(self) -> Wish:
        return read_wish(self._wish.parent)

    def remember(self, wish: Wish) -> None:
        write_whole(self._wish, f"{wish}\n".encode())
