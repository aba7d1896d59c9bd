"""Feeds a line for a long time, and samples its processes and its latency by period."""

import statistics
import time
from collections.abc import Callable

import psutil

from sorter.bench.flatness import PERIODS
from sorter.bench.scene import PATIENCE_S, Scene
from sorter.bench.usage import Floors, Shares, alone_mb, private_mb
from sorter.core.record import AlarmRecord
from sorter.core.units import SECOND
from sorter.core.views import station_of
from sorter.daemon.asking import request
from sorter.daemon.percentiles import percentiles
from sorter.devices.opening import SIMULATED
from sorter.records.journal import read_records
from sorter.records.rows import select
from sorter.records.schema import FILE_NAME, reading
from sorter.simulator.daemon_process import memory_mb
from sorter.simulator.report import Report

SAMPLE_EVERY_S, FEWEST_SAMPLES = 1.0, 3  # in a period
GAUGES: dict[str, Callable[[psutil.Process], float]] = {
    "memory_mb": private_mb,
    "descriptors": psutil.Process.num_fds,
    "threads": psutil.Process.num_threads,
}


class Soak:
    def __init__(self, scene: Scene, period_ended: Callable[[Report], None]) -> None:
        self._scene, self._period_ended = scene, period_ended
        self._journal, self._place = scene.run.state / FILE_NAME, 0
        self._processes = scene.processes()
        self._began_ns = time.monotonic_ns()

    def carry_out(self, seconds: float) -> Report:
        scene, periods = self._scene, []
        scene.feed(True)
        for number in range(1, PERIODS + 1):
            periods.append(self._period(number * seconds / PERIODS, seconds / PERIODS))
            self._period_ended(periods[-1])
        scene.feed(False)
        scene.require(scene.empty, "the belt to run empty")
        request(scene.run.state, "lot-end")
        scene.wait(lambda: self._delivered()["met"], PATIENCE_S)
        now, status = scene.processes(), scene.run.status()
        return {
            "periods": periods,
            "alone_mb": self._size_mb(),
            "restarted": [name for name, was in self._processes.items() if now.get(name) != was],
            "alarms": self._alarms(),
            "lost": {key: status[key] for key in ("lost_events", "lost_readings")},
            "broker": self._delivered(),
        }

    def _period(self, until_s: float, length_s: float) -> Report:
        """With a lot of its own."""
        scene, (panel,), fed = self._scene, self._scene.browsers, self._scene.run.world.feeder.fed
        request(scene.run.state, "lot-start")
        groups = {name: [process] for name, process in self._processes.items()}
        floors = {name: Floors(groups, gauge) for name, gauge in GAUGES.items()}
        shares = Shares({"controller": scene.run.daemon.family()})
        latencies = {station: list[float]() for station in scene.run.world.plan.stations}
        seen, every_s = list[bool](), min(SAMPLE_EVERY_S, length_s / FEWEST_SAMPLES)
        while True:
            time.sleep(max(min(every_s, until_s - self._elapsed_s()), 0))
            scene.wait(lambda: False, 0)
            for each in floors.values():
                each.look()
            self._read_latencies(latencies)
            seen.append(panel.live)
            if self._elapsed_s() >= until_s:
                break
        return {
            "until_s": round(self._elapsed_s(), 1),
            "fed": scene.run.world.feeder.fed - fed,
            "summed_pss_mb": memory_mb(*scene.run.daemon.family()),
            "share_of_a_core": shares.of_a_core()["controller"],
            **{name: each.least for name, each in floors.items()},
            "latency_ms": {name: percentiles(values) for name, values in latencies.items()},
            "watched": round(statistics.mean(seen), 3),
            "simulator_mb": round(private_mb(psutil.Process())),
        }

    def _size_mb(self) -> int:
        """A simulated device's buffers stand for a driver's. A real driver has its own."""
        run = self._scene.run
        real = [
            name for name, each in run.world.instruments.items() if each.spec.driver != SIMULATED
        ]
        return alone_mb(run.daemon.family(), but=[f"simulated-{name}" for name in real])

    def _elapsed_s(self) -> float:
        return (time.monotonic_ns() - self._began_ns) / SECOND

    def _read_latencies(self, by_station: dict[str, list[float]]) -> None:
        with reading(self._journal) as database:
            for row in select(database, "WHERE place > ? ORDER BY place", [self._place]):
                self._place = row.place
                for view, ms in row.record.latency_ms.items():
                    by_station[station_of(view)].append(ms)

    def _alarms(self) -> list[Report]:
        """Each that was raised while it fed, or stood already."""
        raised: list[AlarmRecord] = []
        for record in read_records(self._journal, last=0):
            if isinstance(record, AlarmRecord) and record.active:
                raised.append(record)
            elif isinstance(record, AlarmRecord) and record.now < self._began_ns:
                key = record.alarm, record.subject
                raised = [each for each in raised if (each.alarm, each.subject) != key]
        return [
            {"at_s": round((r.now - self._began_ns) / SECOND, 1)}
            | {"alarm": r.alarm, "subject": r.subject, "detail": r.detail}
            for r in raised
        ]

    def _delivered(self) -> Report:
        """The broker has acknowledged a message for each item, among the others."""
        found, sent = self._scene.delivered(), self._scene.run.status()["mqtt"]["sent"]
        whole = found["lots"] == found["lots_equal"] and found["alarms"] == found["alarms_equal"]
        return found | {"sent": sent, "met": whole and sent >= self._scene.run.world.feeder.fed}
