"""A run's trace, as a row of files that each begin with a checkpoint."""

from collections import deque
from contextlib import suppress
from pathlib import Path

from sorter.core.units import SECOND
from sorter.records.copying import Copy, Load
from sorter.records.topics import Topic
from sorter.records.trace_file import TraceWriter
from sorter.records.trace_folder import next_file
from sorter.sensing.raw import unpack_raw

FILE_EVERY_NS = 600 * SECOND
MAX_FILE_BYTES = 1 << 30
CLOCK_STEP_NS = SECOND


class RollingTrace:
    def __init__(self, folder: Path, file_every_ns: int = FILE_EVERY_NS) -> None:
        self.most_bytes = MAX_FILE_BYTES
        self.path: Path | None = None  # of the file that is open
        self.wants_checkpoint = False
        self.events = 0  # that have reached the file
        self._folder, self._every_ns = folder, file_every_ns
        self._file: TraceWriter | None = None
        self._began_ns = self._epoch_ns = self._unflushed = self._now = 0
        self._unbroken = self._empty = False

    def write(self, load: Load, written: set[int]) -> int:
        """Adds the items whose readings reached the file to `written`. Counts raw ones that did."""
        try:
            return self._write(load, written)
        except OSError:
            self._abandon()
            raise

    def close(self) -> None:
        try:
            if self._file:
                self._file.close()
                self._empty = False
        finally:
            self._abandon()

    def _write(self, load: Load, written: set[int]) -> int:
        batch, copies = load.batch, deque(each for each in load.copies if each.traced)
        self._unbroken &= not batch.after_loss
        for topic, sequence, now, content in batch.messages:
            if topic is Topic.OPENING:
                self._add_readings(copies, sequence, written)
                if now > self._began_ns + self._every_ns or self._is_spent(batch.epoch_ns):
                    self._begin(now, batch.epoch_ns)
                self._unbroken = True
            if self._file and self._unbroken:
                self._file.add(topic, sequence, now + self._epoch_ns, content)
                self._unflushed += topic is Topic.EVENT
            self._now = now
        self._add_readings(copies, None, written)
        if self._file and load.raw:
            for raw in load.raw:
                self._file.add(Topic.RAW, unpack_raw(raw).item, self._now + self._epoch_ns, raw)
            self._file.flush()
        self.wants_checkpoint = not self._unbroken or self._is_spent(batch.epoch_ns)
        return len(load.raw) if self._file else 0

    def _add_readings(self, copies: deque[Copy], before: int | None, written: set[int]) -> None:
        """Those of the records ahead of an event, so that they stay in the same file."""
        due = []
        while copies and (before is None or copies[0].wanted.events <= before):
            due.append(copies.popleft())
        if not self._file:
            return
        self._file.flush()
        self.events += self._unflushed
        self._unflushed, self._empty = 0, False
        for wanted, _, readings in due:
            self._file.add(Topic.READINGS, wanted.item, wanted.now + self._epoch_ns, readings)
        self._file.flush()
        written.update(each.wanted.item for each in due)

    def _is_spent(self, epoch_ns: int) -> bool:
        """Within a file, times never follow a step of the wall clock."""
        stepped = abs(epoch_ns - self._epoch_ns) > CLOCK_STEP_NS
        return not self._file or stepped or self._file.size > self.most_bytes

    def _begin(self, now: int, epoch_ns: int) -> None:
        self.close()
        self._folder.mkdir(exist_ok=True)
        self.path = next_file(self._folder, now + epoch_ns)
        self._file, self._empty = TraceWriter(self.path), True
        self._began_ns, self._epoch_ns = now, epoch_ns

    def _abandon(self) -> None:
        """A file that failed is left cut. On a full disk, each try must not leave one more."""
        if self._file and self.path:
            self._file.abandon()
            with suppress(OSError):
                if self._empty:
                    self.path.unlink()
        self._file = self.path = None
        self._unflushed, self._unbroken, self.wants_checkpoint = 0, False, True
