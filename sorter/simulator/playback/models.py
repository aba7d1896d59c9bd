"""Hands jobs to the real inference process, or answers them with the recording's outputs."""

import time
from array import array
from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from sorter.core.commands import Infer
from sorter.core.events import Event, Inferred
from sorter.core.reasons import Reason
from sorter.core.rules import Plan
from sorter.core.units import MS
from sorter.daemon.inference_pool import InferencePool
from sorter.inference.trial import Trial
from sorter.simulator.playback.clock import Clock
from sorter.simulator.playback.devices import NO_SLOT
from sorter.simulator.playback.pairing import OF_THE_PC, Pairing


class Models:
    def __init__(
        self, pool: InferencePool, pairing: Pairing, clock: Clock, soon: Callable[[Event], None]
    ) -> None:
        self.ran = self.reused = 0
        self.latencies_ms: dict[str, array[float]] = defaultdict(lambda: array("f"))
        self._pool, self._pairing, self._clock, self._soon = pool, pairing, clock, soon

    @property
    def busy(self) -> bool:
        now = time.monotonic_ns()
        jobs = (job for pair in self._pairing.live.values() for job in pair.jobs.values())
        return any(now < deadline_ns for _, _, deadline_ns in jobs)

    def infer(self, job: Infer) -> None:
        pair = self._pairing.of(job.item)
        if not (pair and pair.item and pair.taped and job.job in pair.item.jobs):
            return
        use, readings = pair.item.jobs[job.job][0], pair.item.readings
        views, was = [view for view in use.views if view in readings], pair.taped.record
        if job.model in pair.runnable and all(slot != NO_SLOT for _, slot in job.slots):
            last = max(views, key=lambda view: readings[view].arrived_ns)
            deadline_ns = self._clock.on_host(job.deadline_ns)
            pair.jobs[job.job] = last, time.monotonic_ns(), deadline_ns
            self._pool.send(replace(job, deadline_ns=deadline_ns))
        elif output := was.outputs.get(_same_work(pair.item.plan, pair.taped.plan, use.output)):
            self.reused += 1
            self._soon(Inferred(0, job.item, job.job, output))
        else:
            pair.lacks()
            # A reading that was then thrown out will be again, and that is the better reason.
            if was.reason in OF_THE_PC or all(view in was.readings for view in views):
                self._soon(Inferred(0, job.item, job.job, None, Reason.NO_READING))

    def inferred(self, event: Inferred) -> None:
        pair = self._pairing.live.get(event.item)
        if pair and (job := pair.jobs.pop(event.job, None)) and event.output:
            self.ran += 1
            self.latencies_ms[job[0]].append((time.monotonic_ns() - job[1]) / MS)


def _same_work(plan: Plan, recorded: Plan, output: str) -> str:
    return Trial(plan, {}, 0).same_work(recorded).get(output, "")
