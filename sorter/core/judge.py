"""The path from an item's readings to its verdict. It knows nothing of belts."""

from collections.abc import Callable

from sorter.core.alarms import Alarm
from sorter.core.bins import Bins, routed
from sorter.core.commands import Command, Infer
from sorter.core.events import Gauged, Inferred
from sorter.core.health import INFERENCE, Health
from sorter.core.item import Item
from sorter.core.readings import Reading
from sorter.core.reasons import Reason
from sorter.core.rules import ModelUse, Verdict, verdict_on
from sorter.core.units import MS, HostNs
from sorter.core.views import station_of

# A job that was shed is tried again if the belt has since slowed by enough to move its deadline.
SECOND_CHANCE_NS = 50 * MS
SHED = (Reason.OVERLOAD, Reason.LATE)
# These tell of the sensor. Any other reason for a lost reading casts doubt on the item itself.
UNUSABLE = {Reason.NO_READING, Reason.BAD_READING, Reason.SATURATED, Reason.NO_REFERENCE}
CONTRADICTING = {Reason.DOUBTFUL_MATCH, Reason.TWO_OBJECTS}  # the camera disagrees with the eye
# This long before the deadline, an optional station that has not answered is given up.
DO_WITHOUT_NS = 100 * MS


class Judge:
    def __init__(self, failsafe_exit: int, health: Health, bins: Bins, out: list[Command]) -> None:
        # A replay puts another recipe's verdict here, to see what crowding then makes of it.
        self.overrule: Callable[[Item, Verdict], Verdict] | None = None
        self._failsafe_exit = failsafe_exit
        self._health, self._bins = health, bins
        self._out = out
        self._jobs = 0
        self._gauges: dict[str, Gauged] = {}

    def gauged(self, event: Gauged) -> None:
        self._gauges[event.name] = event
        self._health.restate(event.now, Alarm.NO_PROCESS_VALUE, event.name, event.why)

    def offer(
        self, now: HostNs, item: Item, station: str, reading: Reading, deadline_ns: HostNs
    ) -> None:
        """Start every model that this reading completes, without waiting for its confirmation."""
        item.readings[station] = reading
        self._time(now, item, station)
        self._start_completed(now, item, station, deadline_ns)

    def lost(self, now: HostNs, item: Item, view: str, reason: Reason, deadline_ns: HostNs) -> None:
        """There will be no such reading."""
        optional = station_of(view) in item.plan.optional
        reason = item.doubts.get(view, reason) if optional else reason
        if optional and (reason in UNUSABLE or reason is Reason.DEVICE_DOWN):
            item.lacking[view] = reason
            self._start_completed(now, item, view, deadline_ns)
        else:
            item.withhold(self._failsafe_exit, reason)

    def withdraw(self, item: Item, station: str) -> None:
        """Forget a reading that turned out not to be of this item, and all that came of it."""
        item.readings.pop(station, None)
        for model in item.plan.models:
            if station in model.views:
                item.outputs.pop(model.output, None)
        item.jobs = {key: job for key, job in item.jobs.items() if station not in job[0].views}

    def inferred(self, item: Item, event: Inferred, deadline_ns: HostNs) -> None:
        if (job := item.jobs.pop(event.job, None)) is None:
            return
        model, asked = job
        if event.output is not None:
            item.outputs[model.output] = model.corrected(event.output, item.lane + 1)
            last = model.views[0]
            if len(model.views) > 1:
                read = [view for view in model.views if view in item.readings]
                last = max(read, key=lambda view: item.readings[view].arrived_ns)
            self._time(event.now, item, last)
            self.settle(item)
        elif event.reason in SHED and deadline_ns > asked.deadline_ns + SECOND_CHANCE_NS:
            self._start(event.now, item, model, deadline_ns)
        else:
            item.withhold(self._failsafe_exit, event.reason)

    def settle(self, item: Item) -> None:
        """Give the verdict, if everything that it rests on is in and confirmed."""
        plan = item.plan
        awaited = len(item.views) - len(item.confirmed) - len(item.lacking)
        if awaited > 0 or len(item.outputs) < len(plan.models):
            return
        outputs, failsafe = item.outputs, self._failsafe_exit
        verdict = verdict_on(plan, outputs, item.readings, item.length_mm, failsafe)
        item.full_bins = self._bins.full
        verdict = routed(plan, verdict, item.full_bins)
        item.verdict = self.overrule(item, verdict) if self.overrule else verdict

    def expire(self, item: Item) -> None:
        """The deadline has come."""
        if item.verdict is None:
            complete = all(map(item.has_done_with, item.views))
            item.withhold(self._failsafe_exit, Reason.LATE if complete else Reason.NO_READING)

    def _start_completed(self, now: HostNs, item: Item, view: str, deadline_ns: HostNs) -> None:
        for model in item.plan.models:
            views = model.views
            if view in views and (len(views) == 1 or all(map(item.has_done_with, views))):
                self._start(now, item, model, deadline_ns)

    def _start(self, now: HostNs, item: Item, model: ModelUse, deadline_ns: HostNs) -> None:
        if INFERENCE in self._health.down:
            item.withhold(self._failsafe_exit, Reason.INFERENCE_DOWN)
            return
        slots: tuple[tuple[str, int], ...] = ()
        for view in model.views:
            if reading := item.readings.get(view):
                slots += ((reading.device, reading.slot),)
        if not slots:
            item.withhold(self._failsafe_exit, item.lacking[model.views[0]])
            return
        process: tuple[float, ...] = ()
        for name in model.process:
            gauge = self._gauges.get(name)
            if gauge is None or gauge.value is None or now > gauge.good_until_ns:
                item.withhold(self._failsafe_exit, Reason.NO_PROCESS_VALUE)
                return
            process += (item.process.setdefault(name, gauge.value),)
        self._jobs += 1
        job = Infer(
            item.number, self._jobs, model.digest, slots, deadline_ns,
            process, model.tile_px, model.pixels,
        )  # fmt: skip
        item.jobs[job.job] = model, job
        self._out.append(job)

    @staticmethod
    def _time(now: HostNs, item: Item, station: str) -> None:
        arrived_ns = item.readings[station].arrived_ns
        since_ns = arrived_ns if arrived_ns > item.tagged_ns else item.tagged_ns
        item.latency_ms[station] = (now - since_ns) / MS
