"""Turns batches into a state folder's traces and kept pictures."""

from collections.abc import Callable
from pathlib import Path

from sorter.config.records import Records
from sorter.core.units import SECOND
from sorter.records.kept import Keeper, Kept
from sorter.records.readings import pack_readings
from sorter.records.topics import FOLDER, Batch, Topic
from sorter.records.trace_file import TraceWriter
from sorter.records.trace_folder import next_file
from sorter.sensing.arrays import Pixels

FILE_EVERY_NS = 600 * SECOND

Fetch = Callable[[str, int], Pixels | None]  # by device and generation


class Recorder:
    def __init__(self, state: Path, run: int, settings: Records, fetch: Fetch) -> None:
        self._folder, self._run, self._settings, self._fetch = state / FOLDER, run, settings, fetch
        self._keeper = Keeper(state)
        self._trace: TraceWriter | None = None
        self._began_ns = 0

    def take(self, batch: Batch) -> None:
        for topic, sequence, now, content in batch.messages:
            if topic is Topic.OPENING and (not self._trace or now > self._began_ns + FILE_EVERY_NS):
                self._begin(now, now + batch.epoch_ns)
            if self._trace:
                self._trace.add(topic, sequence, now + batch.epoch_ns, content)
        kept = []
        for each in batch.wanted:
            views = {view: self._fetch(device, slot) for view, device, slot in each.slots}
            if not (found := {k: v for k, v in views.items() if v is not None}):
                continue
            packed = pack_readings(each.item, found)
            if each.traced and self._trace:
                self._trace.add(Topic.READINGS, each.item, each.now + batch.epoch_ns, packed)
            if each.why:
                kept.append(Kept(each.item, self._run, each.time_ns, each.why, packed))
        self._keeper.keep(kept)
        if self._trace:
            self._trace.flush()

    def close(self) -> None:
        self._keeper.close()
        if self._trace:
            self._trace.close()
            self._trace = None

    def _begin(self, now: int, time_ns: int) -> None:
        self.close()
        self._folder.mkdir(exist_ok=True)
        self._trace, self._began_ns = TraceWriter(next_file(self._folder, time_ns)), now
