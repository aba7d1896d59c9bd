"""Logging that cannot block the control loop, even when nobody reads standard error."""

import contextlib
import logging
import queue
import sys
import threading
from collections.abc import Iterator

from sorter.core.alarms import ALARMS
from sorter.core.record import AlarmRecord, GapRecord, ModeRecord
from sorter.core.units import SECOND

MAX_UNWRITTEN = 1000

log = logging.getLogger("sorter")


def log_record(record: AlarmRecord | GapRecord | ModeRecord) -> None:
    if isinstance(record, ModeRecord):
        log.info("mode: %s", record.mode)
    elif isinstance(record, GapRecord):
        span_s = (record.now - record.from_ns) / SECOND
        log.warning("gap: items of the last %.1f s may have no record (%s)", span_s, record.reason)
    elif record.active:
        row = ALARMS[record.alarm]
        parts = record.alarm, record.subject, f"({record.detail})" * bool(record.detail)
        log.warning("alarm: %s. %s %s", " ".join(filter(None, parts)), row.cause, row.remedy)
    else:
        log.info("cleared: %s %s", record.alarm, record.subject)


class _Queued(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: queue.Queue[str | None] = queue.Queue(MAX_UNWRITTEN)

    def emit(self, record: logging.LogRecord) -> None:
        self.put(self.format(record))

    def put(self, line: str | None) -> None:
        with contextlib.suppress(queue.Full):  # the journal has every alarm and mode
            self.lines.put_nowait(line)

    def write_all(self) -> None:
        while (line := self.lines.get()) is not None:
            print(line, file=sys.stderr, flush=True)


@contextlib.contextmanager
def background_log() -> Iterator[None]:
    handler = _Queued()
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[handler])
    writer = threading.Thread(target=handler.write_all, daemon=True)
    writer.start()
    try:
        yield
    finally:
        handler.put(None)
        writer.join(1)
