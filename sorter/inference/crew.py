"""The threads that take jobs from the control process and answer them."""

import threading
import time
from collections.abc import Mapping
from functools import partial
from typing import NoReturn

import msgspec

from sorter.config.worker_end import WorkerEnd
from sorter.core.commands import Infer
from sorter.core.messages import ALIVE_EVERY_S, MAX_MESSAGE_BYTES
from sorter.core.reasons import Reason
from sorter.inference.jobs import kind_of, outcome, run_jobs
from sorter.inference.model import Model
from sorter.inference.queue import Queue
from sorter.sensing.slots import Slots

Taken = tuple[list[Infer], Reason | None]
_decode = msgspec.msgpack.Decoder(Infer).decode


class HungError(Exception):
    remedy = ""  # so that it is told without its type


class Crew:
    """An idle thread waits on the channel itself, so no job is handed from thread to thread.

    Jobs queue only while every thread is busy.
    """

    def __init__(
        self, end: WorkerEnd, models: Mapping[str, Model], slots: Mapping[str, Slots], queue: Queue
    ) -> None:
        """`models` are by `kind_of`."""
        self._end, self._models, self._slots, self._queue = end, models, slots, queue
        self._lock = threading.Lock()
        self._idle = 0
        self._busy_s: dict[int, float | None] = {}  # by thread; None while it waits

    def run(self, threads: int, hung_after_s: float) -> NoReturn:
        """This thread keeps watch, since the others' answers would hide one that hangs."""
        self._busy_s = dict.fromkeys(range(threads))
        for number in range(threads):
            threading.Thread(target=self._work, args=[number], daemon=True).start()
        while True:
            time.sleep(ALIVE_EVERY_S)
            with self._lock:
                for number, busy_s in self._busy_s.items():
                    if busy_s is not None:
                        # Counted in steps, so that a pause of the PC is not blamed on a model.
                        self._busy_s[number] = busy_s + ALIVE_EVERY_S
                        if busy_s > hung_after_s:
                            raise HungError(f"a model gave no sign of life for {busy_s:g} s")
            self._end.alive()

    def _work(self, number: int) -> None:
        buffer, beat = bytearray(MAX_MESSAGE_BYTES), partial(self._beat, number)
        try:
            while True:
                by_kind: dict[str, list[Infer]] = {}
                for jobs, shed in self._take(number, buffer):
                    for job in jobs:
                        if shed:
                            self._end.send(outcome(time.monotonic_ns(), job, shed))
                        else:
                            by_kind.setdefault(job.model, []).append(job)
                for kind, jobs in by_kind.items():
                    batch = self._batch_of(jobs[0])
                    for first in range(0, len(jobs), batch):
                        self._answer(kind, jobs[first : first + batch], beat)
        except Exception as error:
            self._end.fail(error)

    def _beat(self, number: int) -> None:
        with self._lock:
            self._busy_s[number] = 0.0

    def _take(self, number: int, buffer: bytearray) -> list[Taken]:
        """The most urgent items, as `Queue.take` gives each. It waits until there is one."""
        with self._lock:
            if self._queue:
                return self._most_urgent(number, buffer)
            self._idle, self._busy_s[number] = self._idle + 1, None
        message = self._end.next(buffer)
        with self._lock:
            self._idle -= 1
            self._add(message)
            return self._most_urgent(number, buffer)

    def _most_urgent(self, number: int, buffer: bytearray) -> list[Taken]:
        while not self._idle and (message := self._end.waiting(buffer)):
            self._add(message)
        now, taken = time.monotonic_ns(), list[Taken]()
        while self._queue:
            taken.append(self._queue.take(now))
            # An item that must be judged alone would keep all the others waiting unwatched.
            if len(taken) >= min(map(self._batch_of, taken[-1][0])):
                break
        self._busy_s[number] = 0.0
        return taken

    def _batch_of(self, job: Infer) -> int:
        return 1 if job.tile_px or job.pixels else self._models[job.model].batch

    def _add(self, message: memoryview) -> None:
        job = _decode(message)
        kind = kind_of(job.model, job.tile_px, job.pixels)
        self._queue.add(msgspec.structs.replace(job, model=kind))

    def _answer(self, kind: str, jobs: list[Infer], beat: partial[None]) -> None:
        started = time.monotonic_ns()
        inputs = [[self._slots[device].get(slot) for device, slot in job.slots] for job in jobs]
        results = run_jobs(self._models[kind], jobs, inputs, beat)
        now = time.monotonic_ns()
        for job, result in zip(jobs, results, strict=True):
            self._end.send(outcome(now, job, result))
        with self._lock:
            self._queue.took(kind, now - started)
