"""Logging that cannot block the control loop or flood a disk, whatever the line does."""

import contextlib
import logging
import os
import queue
import sys
import threading
import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from sorter.core.alarms import ALARMS
from sorter.core.record import AlarmRecord, GapRecord, ModeRecord
from sorter.core.units import SECOND

MAX_UNWRITTEN = 1000
BURST, WINDOW_S = 12, 60.0  # lines on one topic
LOOK_EVERY_S = 1.0
SYSLOG = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4}
SYSLOG_INFO = 6

log = logging.getLogger("sorter")

Said = tuple[int, str]  # level and text


def log_record(record: AlarmRecord | GapRecord | ModeRecord) -> None:
    if isinstance(record, ModeRecord):
        log.info("mode: %s", record.mode)
    elif isinstance(record, GapRecord):
        span_s = (record.now - record.from_ns) / SECOND
        log.warning("gap: items of the last %.1f s may have no record (%s)", span_s, record.reason)
    else:
        row, name = ALARMS[record.alarm], f"{record.alarm} {record.subject}".strip()
        topic = {"topic": name}
        if record.active:
            level = logging.ERROR if row.stops_feeder else logging.WARNING
            name += f" ({record.detail})" * bool(record.detail)
            log.log(level, "alarm: %s. %s %s", name, row.cause, row.remedy, extra=topic)
        else:
            log.info("cleared: %s", name, extra=topic)


@dataclass
class _Window:
    until_s: float
    last: Said
    count: int = 0


class Rations:
    """Each topic has its own, so that one which flaps hides no other."""

    def __init__(self) -> None:
        self._windows: dict[Hashable, _Window] = {}

    def admits(self, now_s: float, topic: Hashable, said: Said) -> bool:
        window = self._windows.setdefault(topic, _Window(now_s + WINDOW_S, said))
        window.count, window.last = window.count + 1, said
        return window.count <= BURST

    def overdue(self, now_s: float) -> Iterator[Said]:
        """The last word of each topic that was cut short, so that the log ends on what is true."""
        for topic in [t for t, window in self._windows.items() if window.until_s <= now_s]:
            window = self._windows.pop(topic)
            if (dropped := window.count - BURST - 1) >= 0:
                level, text = window.last
                yield level, f"{text} [late; {dropped} lines on this were dropped before it]"


class _Queued(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._ended = threading.Event()
        self._waiting: queue.Queue[tuple[Hashable, Said] | None] = queue.Queue(MAX_UNWRITTEN)
        self._overflowed = 0
        self._journal = _is_journal()

    def emit(self, record: logging.LogRecord) -> None:
        topic = getattr(record, "topic", (record.pathname, record.lineno))
        try:
            self._waiting.put_nowait((topic, (record.levelno, self.format(record))))
        except queue.Full:  # the line's own journal has every alarm and mode
            self._overflowed += 1

    def end(self) -> None:
        self._ended.set()
        with contextlib.suppress(queue.Full):
            self._waiting.put_nowait(None)

    def write_all(self) -> None:
        rations, told = Rations(), 0
        while True:
            taken = None
            with contextlib.suppress(queue.Empty):
                taken = self._waiting.get(timeout=LOOK_EVERY_S)
            now_s, last = time.monotonic(), self._ended.is_set() and not taken
            for said in rations.overdue(now_s + WINDOW_S * last):
                self._write(*said)
            if taken and rations.admits(now_s, *taken):
                self._write(*taken[1])
            if not taken and (lost := self._overflowed - told):
                told += lost
                self._write(logging.WARNING, f"log: {lost} lines were dropped, as it was not read")
            if last:
                return

    def _write(self, level: int, text: str) -> None:
        mark = f"<{SYSLOG.get(level, SYSLOG_INFO)}>" * self._journal
        with contextlib.suppress(OSError):  # a terminal that has been closed
            sys.stderr.write("".join(f"{mark}{line}\n" for line in text.splitlines()))
            sys.stderr.flush()


def _is_journal() -> bool:
    """The variable is inherited by a program whose standard error goes elsewhere."""
    status = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"


@contextlib.contextmanager
def background_log() -> Iterator[None]:
    handler = _Queued()
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[handler])
    writer = threading.Thread(target=handler.write_all, daemon=True)
    writer.start()
    try:
        yield
    finally:
        handler.end()
        writer.join(1)
