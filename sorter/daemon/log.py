"""Logging that cannot block the control loop, even when nobody reads standard error."""

import contextlib
import logging
import queue
import sys
import threading
from collections.abc import Iterator

MAX_UNWRITTEN = 1000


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
