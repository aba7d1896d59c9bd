"""The path from an item's readings to its verdict. It knows nothing of belts."""

from sorter.core.commands import Command, Infer
from sorter.core.events import Inferred
from sorter.core.health import INFERENCE, Health
from sorter.core.item import Item
from sorter.core.readings import Reading
from sorter.core.reasons import Reason
from sorter.core.rules import ModelUse, decide
from sorter.core.units import MS, HostNs

# A job that was shed is tried again if the belt has since slowed by enough to move its deadline.
SECOND_CHANCE_NS = 50 * MS
SHED = (Reason.OVERLOAD, Reason.LATE)


class Judge:
    def __init__(self, failsafe_exit: int, health: Health, out: list[Command]) -> None:
        self._failsafe_exit = failsafe_exit
        self._health = health
        self._out = out
        self._jobs = 0

    def offer(
        self, now: HostNs, item: Item, station: str, reading: Reading, deadline_ns: HostNs
    ) -> None:
        """Start every model that this reading completes, without waiting for its confirmation."""
        item.readings[station] = reading
        self._time(now, item, station)
        for model in item.plan.models:
            if station in model.stations and all(name in item.readings for name in model.stations):
                self._start(item, model, deadline_ns)

    def withdraw(self, item: Item, station: str) -> None:
        """Forget a reading that turned out not to be of this item, and all that came of it."""
        item.readings.pop(station, None)
        for model in item.plan.models:
            if station in model.stations:
                item.outputs.pop(model.name, None)
        item.jobs = {key: job for key, job in item.jobs.items() if station not in job[0].stations}

    def inferred(self, item: Item, event: Inferred, deadline_ns: HostNs) -> None:
        if (job := item.jobs.pop(event.job, None)) is None:
            return
        model, asked = job
        if event.output is not None:
            item.outputs[model.name] = event.output
            last = max(model.stations, key=lambda name: item.readings[name].arrived_ns)
            self._time(event.now, item, last)
            self.settle(item)
        elif event.reason in SHED and deadline_ns > asked.deadline_ns + SECOND_CHANCE_NS:
            self._start(item, model, deadline_ns)
        else:
            item.withhold(self._failsafe_exit, event.reason)

    def settle(self, item: Item) -> None:
        """Give the verdict, if everything that it rests on is in and confirmed."""
        plan = item.plan
        if len(item.confirmed) < len(plan.stations) or len(item.outputs) < len(plan.models):
            return
        measures = {
            f"{station}.{name}": value
            for station, reading in item.readings.items()
            for name, value in reading.measures.items()
        }
        if item.length_mm is not None:
            measures["length_mm"] = item.length_mm
        if all(rule.model or rule.measure in measures for rule in plan.rules):
            item.verdict = decide(plan, item.outputs, measures, self._failsafe_exit)
        else:
            item.withhold(self._failsafe_exit, Reason.NO_READING)

    def expire(self, item: Item) -> None:
        """The deadline has come."""
        if item.verdict is None:
            complete = len(item.readings) == len(item.plan.stations)
            item.withhold(self._failsafe_exit, Reason.LATE if complete else Reason.NO_READING)

    def _start(self, item: Item, model: ModelUse, deadline_ns: HostNs) -> None:
        if INFERENCE in self._health.down:
            item.withhold(self._failsafe_exit, Reason.INFERENCE_DOWN)
            return
        self._jobs += 1
        inputs = [item.readings[name] for name in model.stations]
        slots = tuple([(reading.device, reading.slot) for reading in inputs])
        job = Infer(item.number, self._jobs, model.digest, slots, deadline_ns)
        item.jobs[job.job] = model, job
        self._out.append(job)

    @staticmethod
    def _time(now: HostNs, item: Item, station: str) -> None:
        item.latency_ms[station] = (
            now - max(item.readings[station].arrived_ns, item.tagged_ns)
        ) / MS
