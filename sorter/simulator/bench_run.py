"""A run at a station with no belt: this process is its operator, and the real daemon measures."""

import contextlib
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2

from sorter.core.alarms import Alarm
from sorter.core.modes import MODES, Mode
from sorter.core.record import AlarmRecord, ItemRecord
from sorter.core.units import MS, SECOND
from sorter.daemon.asking import ask
from sorter.daemon.percentiles import percentiles
from sorter.daemon.places import SOCKET_NAME
from sorter.devices.opening import SIMULATED
from sorter.simulator.bench_check import BenchCheck
from sorter.simulator.daemon_process import DaemonFailedError, DaemonProcess, memory_mb
from sorter.simulator.eras import Copies, Eras
from sorter.simulator.newest import in_force_from
from sorter.simulator.realtime import OPEN_WITHIN_S, awaits_reference, reference_by_hand
from sorter.simulator.report import Report
from sorter.simulator.scenario import Scenario
from sorter.simulator.scores import Score, unscorable
from sorter.simulator.stage import Specimen, Stage
from sorter.simulator.stand import SHORT_PATHS
from sorter.simulator.state_folder import claim
from sorter.simulator.visit import Visit, is_held, serving
from sorter.simulator.written import Written

LOOK_EVERY_S = 0.04
PATIENCE_S = 60.0
FEWEST_JUDGED = 30  # of a run that is longer than was asked for

Status = dict[str, Any]


class BenchRun:
    def __init__(
        self,
        scenario: Scenario,
        pace_s: float = 0.0,
        state: Path | None = None,
        visit: Visit | None = None,
    ) -> None:
        """Specimens come no sooner than `pace_s` apart, unless a timer sets the pace."""
        self._scenario, self._pace_s, self._state = scenario, pace_s, state
        self._watch: Callable[[Status], None] = lambda status: None
        self._visit, self._held = visit, False

    def run(self, watch: Callable[[Status], None] | None = None) -> Report:
        cv2.setNumThreads(0)
        self._watch, setup = watch or self._watch, self._scenario.setup
        with tempfile.TemporaryDirectory(prefix="sorter-", dir=SHORT_PATHS) as name:
            folder = Path(name)
            claim(state := self._state or folder, setup)
            written, self._copies = Written(state), Copies(setup, state, folder / "copies")
            self.stage, self._socket = Stage(self._scenario, folder), state / SOCKET_NAME
            self._daemon = DaemonProcess(folder, state)
            with self.stage.running() as station:
                first = self.stage.place()
                first.ready_ns = time.monotonic_ns()  # a timer's first tick must find all in place
                with (
                    self._daemon.running(station, self._scenario.own_recipe),
                    serving(self._visit, folder, state),
                ):
                    costs = self._present_all(first)
            specimens, from_ns = self.stage.specimens, 0
            self.stage.world.troubles.spans["bypass"] = written.bypasses()
            if (unjudged := len(specimens) - max(self._scenario.items, FEWEST_JUDGED)) > 0:
                costs["unjudged"], from_ns = unjudged, int(specimens[unjudged - 1].removed_ns)
                del specimens[:unjudged]
            self.records = [
                r for r in written.records() if not isinstance(r, ItemRecord) or r.seen_ns > from_ns
            ]
            eras = self._copies.eras(in_force_from(from_ns, written.products()))
            return self._judge(costs | {"lost": written.lost()}, eras)

    @property
    def _items(self) -> int:
        return self._visit.items if self._visit else self._scenario.items

    def _present_all(self, specimen: Specimen) -> Report:
        self._await_permit(specimen)
        began_s, before_s = time.monotonic(), self._daemon.cpu_s()
        specimens, due_s = self.stage.specimens, began_s
        while True:
            recorded = self._present(specimen)
            self.stage.remove(specimen)
            if not recorded or len(specimens) >= self._items:
                break
            if self.stage.trigger != "timer":
                due_s = max(due_s + self._pace_s, time.monotonic())
                self._wait_until(due_s)
            specimen = self._place()
        if withdrawn := not recorded and self._held:
            specimens.pop()
        ask(self._socket, "stop")
        fed, recorded = len(specimens), recorded or withdrawn
        return {
            "items_per_s": round(fed / (time.monotonic() - began_s), 2),
            "cpu_ms_per_item": round(1000 * (self._daemon.cpu_s() - before_s) / max(fed, 1), 3),
            "memory_mb": memory_mb(*self._daemon.family()),
            "gave_up": None if recorded else f"specimen {fed} had no record for {PATIENCE_S:g} s",
        }

    def _wait_until(self, due_s: float) -> None:
        if time.monotonic() < due_s:
            self._until(lambda _: time.monotonic() >= due_s)

    def _place(self) -> Specimen:
        specimen = self.stage.place()
        time.sleep(LOOK_EVERY_S)  # until a spectrometer's spot lies wholly on it
        self._until(lambda status: status["process"] == specimen.process)
        specimen.ready_ns = time.monotonic_ns()
        return specimen

    def _present(self, specimen: Specimen) -> bool:
        def recorded(status: Status) -> bool:
            return bool(status["latest"] and status["latest"]["seen_ns"] >= specimen.ready_ns)

        def halted(status: Status) -> bool:
            return not (MODES[Mode(status["mode"])].permit or status["in_flight"])

        announced = False
        while status := self._await_permit(specimen):
            if recorded(status):
                return True
            if not (announced and specimen.source):  # a file waits by itself
                self.stage.announce(specimen)
            status, announced = self._until(lambda s: recorded(s) or halted(s)), True
            self.stage.release()
            if not status or recorded(status):
                return bool(status)
        return False

    def _await_permit(self, specimen: Specimen) -> Status | None:
        """As an operator would: see why it does not start, and take references by hand.

        None if the visit ends while the station is stopped.
        """
        down_s = None

        def abandoned() -> bool:
            return self._held and len(self.stage.specimens) > self._items

        def permitted(status: Status) -> bool:
            nonlocal down_s
            down = [each for each in status["alarms"] if each["alarm"] == Alarm.DEVICE_DOWN]
            down_s = (down_s or time.monotonic()) if down else None
            if down_s and time.monotonic() > down_s + OPEN_WITHIN_S:
                raise DaemonFailedError(f"{down[0]['subject']}: {down[0]['detail']}")
            if awaits_reference(status):
                reference_by_hand(self.stage.world, self._socket, status)
                time.sleep(self.stage.world.line.plant.move_ms * MS / SECOND)
                specimen.ready_ns = time.monotonic_ns()
            armed = self.stage.trigger != "switch" or status["switch"] == "open"
            return MODES[Mode(status["mode"])].permit and armed and not down

        if not (status := self._until(lambda status: abandoned() or permitted(status))):
            raise self._daemon.failure()
        return None if abandoned() else status

    def _until(self, met: Callable[[Status], bool]) -> Status | None:
        until_s = time.monotonic() + PATIENCE_S
        while True:
            self.stage.keep_up()
            self._copies.look()
            if self._daemon.ended:
                raise self._daemon.failure()
            status = None
            with contextlib.suppress(OSError):  # it has yet to open its socket
                status = ask(self._socket, "status")
            self._held = bool(status and is_held(status) and not status["in_flight"])
            if self._held:
                until_s = time.monotonic() + PATIENCE_S
            if visit := self._visit:
                visit.begun |= bool(status and status["items"])
                visit.look(self._held)
                if status:
                    visit.lend_a_hand(self.stage.world, status, not status["in_flight"])
            if status:
                self._watch(status)
                if met(status):
                    return status
            if time.monotonic() >= until_s:
                return None
            time.sleep(LOOK_EVERY_S)

    def _judge(self, costs: Report, eras: Eras) -> Report:
        setup, stock = self._scenario.setup, self._scenario.stock
        items = [record for record in self.records if isinstance(record, ItemRecord)]
        check = BenchCheck(setup, self.stage, items, eras)
        assert stock
        scores = {n: Score(m, stock) for n, m in setup.models.items() if not unscorable(m, stock)}
        latencies = defaultdict[str, list[float]](list)
        for number, record in check.matched.items():
            for name, latency in record.latency_ms.items():
                latencies[name].append(latency)
            for name, score in scores.items():
                output = record.outputs.get(name)
                if output and not output.unknown and record.models[name] == score.digest:
                    score.add(self.stage.specimens[number].body, output.label, output.value)
        stations = {name: percentiles(values) for name, values in latencies.items()}
        return {
            "line": setup.station.name,
            "recipe": setup.plan.name,
            "time": "real",
            "bench": self.stage.trigger,
            "readings": {kind: supply.data.name for kind, supply in stock.supplies.items()},
            **check.report(),
            "alarms": sorted({r.alarm for r in self.records if isinstance(r, AlarmRecord)}),
            "latency_ms": max(stations.values(), key=lambda s: s["p50"], default=percentiles([])),
            "station_latency_ms": stations,
            "scores": {name: score.report() for name, score in scores.items()},
            "emulated": {
                s.station: s.driver for s in setup.devices if s.simulator and s.driver != SIMULATED
            },
            **costs,
        }
