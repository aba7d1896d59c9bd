"""Times what the control process does for the journal and the trace, on a run's own events.

The calls are made at the recorded pace with the core at work between them, as a tight loop would
find every cache warm.
"""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from sorter.config.records import Records
from sorter.core.events import Event, Tick
from sorter.core.record import ItemRecord, Record
from sorter.core.units import MS, SECOND
from sorter.daemon.backlog import Backlog
from sorter.daemon.recording import TICKS_A_BATCH
from sorter.daemon.stream import Stream
from sorter.records.topics import Batch, Written
from sorter.records.tracer import Tracer
from sorter.simulator.replay.reading import Stretch, read_stretches

MOST_NS = 10 * SECOND  # from the first item's record


def control_ms_per_item(files: list[Path], settings: Records) -> float:
    stretch = next(s for s in read_stretches(files, readings=False) if isinstance(s, Stretch))
    events = [step for step in stretch.steps if isinstance(step, Event)]
    start, core, clock = stretch.start, stretch.start.core(), time.thread_time_ns
    tracer = Tracer(core, start.opening.run, start.opening.about, settings)
    tracer.product(start.products[-1])
    spent_ns = ticks = items = first_ns = offset_ns = 0
    with _sink() as channel:

        def send(message: object) -> None:
            channel.sendall(msgspec.msgpack.encode(message))

        stream, backlog = Stream(send), Backlog(send)
        stream.journal_started()
        backlog.started()
        for event in events:
            if items:
                time.sleep(max(event.now + offset_ns - time.monotonic_ns(), 0) / SECOND)
            _, began = clock(), clock()  # the first call after a sleep is slow itself
            tracer.event(event)
            traced = clock()
            records = [each for each in core.handle(event) if isinstance(each, Record)]
            handled = clock()
            for record in records:
                tracer.record(stream.publish(record))
            stream.flush()
            ticks += isinstance(event, Tick)
            if isinstance(event, Tick) and ticks % TICKS_A_BATCH == 0:
                backlog.add(Batch(0, *tracer.take()), 0)
                backlog.answered(Written())
                stream.journal_at(stream.number)
            ended, idle = clock(), clock()
            if not items:
                spent_ns, first_ns, offset_ns = 0, event.now, time.monotonic_ns() - event.now
            spent_ns += traced - began + ended - handled - 2 * (idle - ended)
            items += sum(isinstance(record, ItemRecord) for record in records)
            if event.now > first_ns + MOST_NS:
                break
    return spent_ns / MS / max(items, 1)


@contextmanager
def _sink() -> Iterator[socket.socket]:
    """Stands for the workers' channels."""

    def drain() -> None:
        with theirs:
            while theirs.recv(1 << 20):
                time.sleep(0.05)  # as they do; to wake a reader would cost the sender

    ours, theirs = socket.socketpair()
    reader = threading.Thread(target=drain)
    reader.start()
    with ours:
        yield ours
    reader.join()
