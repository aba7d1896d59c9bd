"""A run in real time: this process is the line, and the real daemon sorts on it."""

import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import psutil

from sorter.core.alarms import Alarm
from sorter.core.modes import MODES, Mode
from sorter.core.record import ItemRecord
from sorter.core.units import SECOND
from sorter.daemon.asking import ask
from sorter.daemon.places import SOCKET_NAME
from sorter.devices.opening import SIMULATED
from sorter.simulator.daemon_process import DaemonFailedError, DaemonProcess, cpu_s, memory_mb
from sorter.simulator.eras import Copies
from sorter.simulator.feeder import Body
from sorter.simulator.mishaps import MISHAPS, Mishaps
from sorter.simulator.newest import FEWEST, Newest
from sorter.simulator.record_faults import RecordFaults
from sorter.simulator.referee import Referee
from sorter.simulator.report import Figures, Report
from sorter.simulator.scenario import SATURATED, Scenario
from sorter.simulator.senses import Pictured
from sorter.simulator.stand import SHORT_PATHS, Stand
from sorter.simulator.state_folder import claim
from sorter.simulator.visit import Visit, is_held, serving
from sorter.simulator.world import GIVE_UP_NS, World
from sorter.simulator.written import Written

LOOK_EVERY_S = 0.1
OPEN_WITHIN_S = 5.0  # of a device's first failure to open
CRASH_EVERY_NS = 4 * SECOND

Watcher = Callable[["RealtimeRun"], None]


def awaits_reference(status: dict[str, Any]) -> bool:
    refused = any(why != "ok" for why in status["references"].values())
    return refused and status["mode"] == Mode.FAULT and not status["in_flight"]


def reference_by_hand(world: World, socket: Path, status: dict[str, Any]) -> None:
    """Those that the line waits for, and has no shutter or tile to take by itself."""
    plant = world.line.plant
    covers = ("dark", "shutter", plant.shutter), ("white", "tile", plant.tile)
    for shade, cover, fitted in covers if awaits_reference(status) else ():
        if not fitted and any(shade in why for why in status["references"].values()):
            world.covers[cover].append((time.monotonic_ns(), True))
            ask(socket, shade, 60)
            world.covers[cover].append((time.monotonic_ns(), False))


class RealtimeRun:
    bare_runs = 300  # of each model, to time it

    def __init__(
        self, scenario: Scenario, state: Path | None = None, visit: Visit | None = None
    ) -> None:
        """With no `state`, the daemon's records go when the run ends."""
        assert scenario.stock
        self._given_state, self._visit = state, visit
        self._scenario, self._stock = scenario, scenario.stock
        self._stand = Stand(scenario, lambda: self._daemon.kill() if self._daemon else None)
        self.world, self.lock = self._stand.world, self._stand.lock
        self.mishaps = Mishaps(self.world, self._stand.outlets)
        self.folder, self._unopened, self._finishing = Path(), 0, False
        self._daemon: DaemonProcess | None = None
        self._environment: dict[str, str] = {}  # the daemon's, beyond ours
        self._newest = Newest(self.world, max(scenario.items, FEWEST))
        self._held, self._held_ns = False, 0

    @property
    def state(self) -> Path:
        return self._given_state or self.folder

    @property
    def daemon(self) -> DaemonProcess:
        assert self._daemon
        return self._daemon

    def status(self) -> dict[str, Any]:
        return ask(self.state / SOCKET_NAME, "status")

    def finish(self) -> None:
        """Feed no more, and end once the belt is empty, whatever the operator has asked for."""
        self._finishing, self.world.items = True, 0

    def run(self, watch: Watcher | None = None) -> Report:
        cv2.setNumThreads(0)
        with tempfile.TemporaryDirectory(prefix="sorter-", dir=SHORT_PATHS) as folder:
            self.folder = Path(folder)
            claim(self.state, self._scenario.setup)
            daemon = self._daemon = DaemonProcess(self.folder, self.state, self._environment)
            self._written = Written(self.state)
            self._copies = Copies(self._scenario.setup, self.state, self.folder / "copies")
            self._faults = RecordFaults(self._scenario, self.world, daemon, self.state, self.folder)
            with (
                self._stand.running(self.folder) as station,
                daemon.running(station, self._scenario.own_recipe),
                contextlib.closing(self._faults),
                serving(self._visit, self.folder, self.state),
            ):
                costs = self._sort(daemon, watch)
            return self._judge(costs)

    def _sort(self, daemon: DaemonProcess, watch: Watcher | None) -> Report:
        world, ours = self.world, psutil.Process()
        before: tuple[float, float] | None = None
        while True:
            time.sleep(LOOK_EVERY_S)
            self._stand.keep_up()
            self._copies.look()
            now = time.monotonic_ns()
            if self._visit:
                self._host(self._visit)
            with self.lock:
                finished, emptied = world.finished, world.emptied
                self._newest.forget()
            if world.pc_dead(now):
                daemon.kill()
            elif daemon.killed:
                daemon.start()
            elif daemon.ended or (world.stuck and now > self._held_ns + GIVE_UP_NS):
                raise daemon.failure()
            if world.station.plc.program == "mailbox":
                with contextlib.suppress(OSError):
                    world.invited = MODES[Mode(self.status()["mode"])].permit
            self._held = False
            if not world.permit:
                self._attend()
            if before is None and (world.permit or self._held):
                before = daemon.cpu_s(), cpu_s(ours, waited_for=False)
            if before is None:
                continue
            if watch:
                watch(self)
            if (self._faults.look(self.status) and finished) or (self._finishing and emptied):
                break
            if "crashes" in world.faults and world.permit and not daemon.killed:
                with contextlib.suppress(OSError):
                    self._crash()
            in_turn = world.faults & MISHAPS.keys() and not world.troubles.on_cue
            if in_turn and world.feeder.fed < world.items:
                with contextlib.suppress(OSError):
                    self.mishaps.look(now, self.status()["mode"] == Mode.SORTING)
        fed = max(world.feeder.fed, 1)
        return {
            "time": "real",
            "cpu_ms_per_item": round(1000 * (daemon.cpu_s() - before[0]) / fed, 3),
            "memory_mb": memory_mb(*daemon.family()),
            "simulator": {
                "cpu_ms_per_item": round(
                    1000 * (cpu_s(ours, waited_for=False) - before[1]) / fed, 3
                ),
                "memory_mb": memory_mb(ours),
            },
        }

    def _host(self, visit: Visit) -> None:
        visit.begun |= bool(self.world.feeder.fed)
        visit.look(self._held)
        self.world.items = visit.items
        if visit.ending or (self._held and self.world.feeder.fed >= visit.items):
            self.finish()
        with contextlib.suppress(OSError):
            status = self.status()
            with self.lock:
                visit.feed_batch(self.world, status)
            if visit.covering or not self.world.permit:
                visit.lend_a_hand(self.world, status, self._clear())

    def _clear(self) -> bool:
        """Whether every item is past the spectrometers, and no more are coming."""
        world = self.world
        reaches = [i.offset_mm + i.extent_mm for i in world.instruments.values() if not i.spec.view]
        past_mm = world.motion.at(time.monotonic_ns()) - max(reaches, default=0.0)
        return not world.permit and past_mm > world.last_trail_mm

    def _attend(self) -> None:
        """As an operator would: see why it does not start, and take references by hand."""
        try:
            status = self.status()
        except OSError:
            return
        if is_held(status):
            self._held, self._held_ns = True, time.monotonic_ns()
        down = [each for each in status["alarms"] if each["alarm"] == Alarm.DEVICE_DOWN]
        self._unopened = (self._unopened + 1) * bool(down and status["mode"] == Mode.WARMING_UP)
        if self._unopened > OPEN_WITHIN_S / LOOK_EVERY_S:
            raise DaemonFailedError(f"{down[0]['subject']}: {down[0]['detail']}")
        reference_by_hand(self.world, self.state / SOCKET_NAME, status)

    def _crash(self) -> None:
        crashes = self.world.troubles.spans["crash"]
        if crashes and self.world.now < crashes[-1][0] + CRASH_EVERY_NS:
            return
        status = self.status()
        pids = list(dict.fromkeys(status["processes"].values()))
        if status["mode"] == Mode.SORTING and all(pids):
            crashes.append((time.monotonic_ns(),) * 2)
            os.kill(pids[(len(crashes) + self._scenario.seed) % len(pids)], signal.SIGKILL)

    def _judge(self, costs: Report) -> Report:
        world, newest = self.world, self._newest
        setup, figures = (
            self._scenario.setup,
            Figures(replace(self._scenario, items=world.feeder.fed)),
        )
        if bypasses := self._written.bypasses():
            world.troubles.spans["bypass"] = bypasses
        bare_ms = {
            name: round(model.bare_ms(self.bare_runs), 3) for name, model in setup.models.items()
        }
        capacity = 1000 / sum(bare_ms.values()) if bare_ms else None
        overloaded = bool(capacity and setup.station.items.rate_per_s > SATURATED * capacity)
        senses = Pictured(setup, self.world, self._stock)
        items = dict[Body, ItemRecord | None].fromkeys(chain(*self.world.lanes))

        def judged(body: Body, record: ItemRecord) -> None:
            items[body] = record
            figures.add(body, record)

        eras = self._copies.eras(newest.products(changes := self._written.products()))
        referee = Referee(eras, self.world, senses, overloaded, True, judged)
        for record in filter(newest.holds, self._written.records(newest.rows)):
            referee.receive(record)
            figures.note(record)
            self.mishaps.note(record)
            self._faults.note(record)
        referee.review(final=True)
        costs |= {
            "emulated": {s.station: s.driver for s in setup.devices if s.driver != SIMULATED},
            "device_faults": self.mishaps.report(),
            **self._faults.report(items.items(), changes),
            "lost": self._written.lost(),
            "bare_model_ms": bare_ms,
            "inference_capacity_per_s": capacity and round(capacity, 1),
        }
        return newest.noted(figures.report(world, referee, costs))
