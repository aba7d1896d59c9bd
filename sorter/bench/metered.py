"""A run in real time that also notes its start, and each process's CPU while idle and while fed."""

import os
import statistics
import time
from collections import Counter, defaultdict
from itertools import islice
from typing import Any, NamedTuple

from sorter.bench.usage import cpu_ms
from sorter.core.events import ReadingDone
from sorter.core.reasons import Reason
from sorter.core.units import MS
from sorter.records import topics
from sorter.records.trace_folder import trace_files
from sorter.simulator.daemon_process import DaemonProcess
from sorter.simulator.realtime import RealtimeRun, Watcher
from sorter.simulator.replay.reading import Stretch, read_stretches
from sorter.simulator.report import Report
from sorter.simulator.scenario import Scenario

DEADLINES = Reason.LATE, Reason.OVERLOAD, Reason.VERDICT_LATE, Reason.LINK_LOST
SIMULATOR = "simulator"
SETTLE_S = 1.0
TRACED_READINGS = 10_000


def missed_deadlines(run: Report) -> int:
    return sum(run["reasons"].get(reason, 0) for reason in DEADLINES)


class Look(NamedTuple):
    time_s: float
    fed: int
    cpu_ms: Counter[str]  # by process; a station's devices together


class Metered(RealtimeRun):
    """Its report gains `start_s`, `took_references`, `idle`, `busy` and `reduced_ms`."""

    def __init__(self, scenario: Scenario, idle_s: float = 0.0) -> None:
        """For `idle_s`, the belt runs empty before the feeder starts."""
        super().__init__(scenario)
        self._idle_s, self._spawned_s, self._start_s = idle_s, 0.0, 0.0
        self._pids: dict[str, int] = {}
        self._idle, self._busy = list[Look](), list[Look]()
        self.world.feeder.switched_on = False
        full = scenario.setup.line.clear_mm / scenario.setup.station.belt.speed_m_s / 1000
        self._full = min(full * scenario.setup.station.items.rate_per_s, scenario.items / 2)

    def _sort(self, daemon: DaemonProcess, watch: Watcher | None) -> Report:
        self._spawned_s = time.monotonic()
        return super()._sort(daemon, lambda run: self._watch())

    def _watch(self) -> None:
        feeder, since_s = self.world.feeder, time.monotonic() - self._spawned_s
        if not self._start_s:
            self._start_s, control = since_s, self.daemon.family()[0].pid
            self._pids = self.status()["processes"] | {"control": control, SIMULATOR: os.getpid()}
        if not feeder.switched_on:
            if since_s > self._start_s + SETTLE_S:
                self._idle[1:] = [self._look()]
                feeder.switched_on = self._idle[-1].time_s >= self._idle[0].time_s + self._idle_s
        elif self._full <= feeder.fed < self.world.items:  # as many leave the belt as are fed
            self._busy[1:] = [self._look()]

    def _look(self) -> Look:
        spent = Counter[Any]()
        for name, pid in self._pids.items():
            spent[name.partition(".")[0]] += cpu_ms(pid)  # type: ignore[assignment]
        return Look(time.monotonic(), self.world.feeder.fed, spent)

    def _judge(self, costs: Report) -> Report:
        own: Report = {"start_s": self._start_s, "reduced_ms": self._reduced_ms()}
        own["took_references"] = any(self.world.covers.values())
        own |= {"idle": _between(self._idle), "busy": _between(self._busy)}
        return super()._judge(costs | own)

    def _reduced_ms(self) -> dict[str, float]:
        """By station: the median from a reading's arrival until the core had its crop or mean."""
        stretches = read_stretches(trace_files(self.state / topics.FOLDER)[:1], readings=False)
        steps = (step for each in stretches if isinstance(each, Stretch) for step in each.steps)
        times = defaultdict(list)
        for done in islice((s for s in steps if isinstance(s, ReadingDone)), TRACED_READINGS):
            if done.result:
                times[done.station].append((done.now - done.result.arrived_ns) / MS)
        return {station: statistics.median(own) for station, own in times.items()}


def _between(looks: list[Look]) -> Report | None:
    if len(looks) < 2:
        return None
    first, last = looks
    spent = {name: ms - first.cpu_ms[name] for name, ms in last.cpu_ms.items()}
    simulator = spent.pop(SIMULATOR)
    return {
        "seconds": last.time_s - first.time_s,
        "items": max(last.fed - first.fed, 1),
        "cpu_ms": spent,
        "simulator_ms": simulator,
    }
