"""Writes a running line's loads to a disk that may fail, and counts what does not reach it."""

import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from sorter.core.errors import BadInputError
from sorter.core.units import SECOND
from sorter.records.copying import Load
from sorter.records.kept import Keeper, Kept
from sorter.records.rolling import FILE_EVERY_NS, RollingTrace
from sorter.records.topics import FOLDER, Topic, Why, Written

RETRY_S = 1.0
ASK_EVERY_S = 0.25  # for a checkpoint, which costs the control process
NO_ROOM = "the disk's last free space is left to the journal"
FAILURES = OSError, sqlite3.Error, BadInputError


def kept_of(load: Load, run: int) -> list[Kept]:
    return [Kept(w.item, run, w.time_ns, w.why, data) for w, _, data in load.copies if w.why]


class Writing:
    def __init__(self, state: Path, run: int, trace_days: float) -> None:
        # Old traces go by the file, so those that are not kept for long must be short.
        every_ns = min(max(int(trace_days * 8640 * SECOND), 30 * SECOND), FILE_EVERY_NS)
        self.trace, self.keeper = RollingTrace(state / FOLDER, every_ns), Keeper(state)
        self._run, self._trace_trouble = run, ""
        self._unkept: dict[Why, str] = {}  # the trouble with each kind of file
        self._ask_s = self._probe_s = 0.0

    def write(self, load: Load, low_disk: str = "") -> Written:
        before, traced, raw, lost = self.trace.events, set[int](), 0, set[int]()
        kept = kept_of(load, self._run)
        if low_disk:
            self.close()
            self._trace_trouble, lost = NO_ROOM, {each.item for each in kept}
        else:
            try:
                raw = self.trace.write(load, traced)
                self._trace_trouble = "" if self.trace.path else self._trace_trouble
            except OSError as error:
                self._trace_trouble = f"the trace cannot be written: {_cause(error)}"
            lost |= self._keep("collected", [each for each in kept if each.why == "collected"])
            lost |= self._keep("sample", [each for each in kept if each.why != "collected"])
        lost |= {each.wanted.item for each in load.copies if each.traced} - traced
        events = sum(message[0] is Topic.EVENT for message in load.batch.messages)
        return Written(
            lost_events=events - (self.trace.events - before),
            lost_readings=load.missed + len(lost) + len(load.raw) - raw,
            trouble=next(filter(None, (self._trace_trouble, *self._unkept.values())), "")[:500],
            untraced=bool(self._trace_trouble),
            low_disk=low_disk,
            wants_checkpoint=not low_disk and self._asks(),
        )

    def close(self) -> None:
        for part in self.trace, self.keeper:
            with suppress(*FAILURES):
                part.close()

    def _keep(self, kind: Why, items: list[Kept]) -> set[int]:
        """Returns those lost. With none to keep, a file that failed is still tried again."""
        try:
            if items:
                self.keeper.keep(items)
            elif kind in self._unkept and time.monotonic() > self._probe_s:
                self._probe_s = time.monotonic() + RETRY_S
                self.keeper.probe(time.time_ns(), kind)
            else:
                return set()
        except FAILURES as error:
            self._unkept[kind] = f"pictures cannot be kept: {_cause(error)}"
            return {each.item for each in items}
        self._unkept.pop(kind, None)
        return set()

    def _asks(self) -> bool:
        if asks := self.trace.wants_checkpoint and time.monotonic() >= self._ask_s:
            self._ask_s = time.monotonic() + (RETRY_S if self._trace_trouble else ASK_EVERY_S)
        return asks


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
