"""The recorder's process. One thread copies from slots, one writes, and one deletes."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import msgspec

from sorter.config.worker_end import ControlGoneError, WorkerEnd, work
from sorter.core.messages import ALIVE_EVERY_S, Ready, Stored
from sorter.records.copying import Copier, Load
from sorter.records.retention import Retention
from sorter.records.topics import Batch, Finish, RecorderSetup
from sorter.records.writing import Writing
from sorter.sensing.raw import RawSlots
from sorter.sensing.slots import Slots

MAX_WAITING_BYTES = 128 << 20  # of readings. The control process bounds the rest
ORPHAN_S = 3.0  # to write what a killed control process left


class Process:
    def __init__(self, end: WorkerEnd, setup: RecorderSetup) -> None:
        self._end, state = end, Path(setup.state)
        slots = {device: Slots(descriptor) for device, descriptor in setup.slots.items()}
        self._raw = [RawSlots(descriptor) for descriptor in setup.slots.values()]
        self._copier = Copier(setup.settings.readings_gb_per_hour, lambda d, n: slots[d].get(n))
        self._writing = writing = Writing(state, setup.run, setup.settings.trace_days)
        self._retention = Retention(
            state, setup.settings, lambda: {writing.trace.path, writing.keeper.path}
        )
        self._loads = SimpleQueue[Load | Finish]()
        self._copied = self._written = 0  # bytes, each counted by one thread

    def serve(self) -> None:
        writer = self._start(self._write)
        self._start(self._retention.run)
        decoder = msgspec.msgpack.Decoder(Batch | Finish)
        try:
            self._end.ready(Ready())
            while True:
                if order := self._end.receive(decoder, ALIVE_EVERY_S):
                    self._loads.put(self._load(order) if isinstance(order, Batch) else order)
                with suppress(ControlGoneError):  # its last batches are still to be read
                    self._end.alive()
        finally:
            self._loads.put(Finish())
            writer.join(ORPHAN_S)

    def _load(self, batch: Batch) -> Load:
        room, reserved = MAX_WAITING_BYTES - self._copied + self._written, MAX_WAITING_BYTES // 2
        _, copies, raw, missed = self._copier.load(batch, room, reserved)
        for ring in self._raw:
            ring.want(batch.raw_until_ns)
            found, lost = ring.take()
            raw += found * (room > reserved)
            missed += lost + len(found) * (room <= reserved)
        load = Load(batch, copies, raw, missed)
        self._copied += load.size
        self._retention.hold_ns = batch.hold_ns
        return load

    def _write(self) -> None:
        writing, retention = self._writing, self._retention
        while isinstance(load := self._loads.get(), Load):
            writing.trace.most_bytes = writing.keeper.most_bytes = retention.file_bytes
            written = writing.write(load, retention.low_disk)
            self._written += load.size
            with suppress(ControlGoneError):
                self._end.send(written)
            retention.wrote(2 * load.size + sum(len(each[3]) for each in load.batch.messages))
        writing.close()
        with suppress(ControlGoneError):
            self._end.send(Stored(0))

    def _start(self, job: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                job()
            except Exception as error:
                self._end.fail(error)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread


if __name__ == "__main__":
    work(RecorderSetup, lambda end, setup: Process(end, setup).serve())
