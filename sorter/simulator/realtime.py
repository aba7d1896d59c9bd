"""A run in real time: this process is the line, and the real daemon sorts on it."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import psutil

from sorter.config import plugins
from sorter.config.link_timing import request_ns
from sorter.config.station import Device, StationFile
from sorter.core.errors import BadInputError
from sorter.core.modes import Mode
from sorter.core.record import AlarmRecord, ItemRecord
from sorter.core.units import SECOND
from sorter.daemon.control_socket import ask
from sorter.daemon.state import SOCKET_NAME
from sorter.records.journal import FILE_NAME, read_records
from sorter.simulator.outlets import Outlet, deliver_all
from sorter.simulator.referee import Referee
from sorter.simulator.report import Figures, Report
from sorter.simulator.scenario import SATURATED, Scenario, as_toml
from sorter.simulator.senses import Pictured
from sorter.simulator.signals import sources
from sorter.simulator.world import World

SHORT_PATHS = "/tmp"  # not TMPDIR: a socket's path is limited to 107 bytes
LOOK_EVERY_S = 0.1
CRASH_EVERY_NS = 4 * SECOND

Watcher = Callable[["RealtimeRun"], None]


class DaemonFailedError(Exception):
    """The daemon under test ended early, or never got to sorting."""


class RealtimeRun:
    def __init__(self, scenario: Scenario) -> None:
        assert scenario.stock
        self._scenario, self._stock = scenario, scenario.stock
        self.world = World(
            scenario.setup, scenario.items, scenario.faults, scenario.seed, time.monotonic_ns()
        )
        self.lock = threading.Lock()  # around whatever moves the world on
        self.folder = Path()

    def status(self) -> dict[str, Any]:
        return ask(self.folder / SOCKET_NAME, "status")

    def run(self, watch: Watcher | None = None) -> Report:
        cv2.setNumThreads(0)
        with tempfile.TemporaryDirectory(prefix="sorter-", dir=SHORT_PATHS) as folder:
            self.folder = Path(folder)
            with self._line() as (station, jobs), self._daemon(station) as daemon:
                costs = self._sort(daemon, jobs, watch)
            return self._judge(costs)

    @contextlib.contextmanager
    def _line(self) -> Iterator[tuple[StationFile, list[Future[None]]]]:
        """Start the PLC and the devices. Gives the station file that leads to them."""
        station, stop = self._scenario.setup.station, threading.Event()
        with contextlib.ExitStack() as stack:
            slave = plugins.load("emulations", station.plc.link)(station.plc.address, self._answer)
            stack.callback(slave.close)
            paths = {
                name: self.folder / f"{n}.sock" for n, name in enumerate(self.world.instruments)
            }
            outlets = []
            for name, source in sources(self.world, self._stock).items():
                outlets.append(Outlet(paths[name], self.world.instruments[name], source))
                stack.callback(outlets[-1].close)
            stack.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(0.0005)  # so that drawing a frame does not hold up a reply
            pool = stack.enter_context(ThreadPoolExecutor(2))
            stack.callback(stop.set)
            jobs = [pool.submit(slave.serve, stop), pool.submit(deliver_all, outlets, stop)]
            yield _wired(station, slave.settings, paths), jobs

    def _answer(
        self, received_ns: int, address: int, count: int, values: list[int] | None
    ) -> tuple[list[int] | None, int] | None:
        arrived_ns = received_ns + request_ns(self.world.station.plc, values is not None, count)
        with self.lock:
            return self.world.exchange(arrived_ns, address, count, values)

    @contextlib.contextmanager
    def _daemon(self, station: StationFile) -> Iterator[subprocess.Popen[bytes]]:
        path = self.folder / "station.toml"
        path.write_text(as_toml(station), encoding="utf-8")
        (self.folder / station.recipe).write_text(as_toml(self._scenario.setup.recipe), "utf-8")
        command = [
            sys.executable,
            "-P",
            "-m",
            "sorter",
            "run",
            str(path),
            "--state",
            str(self.folder),
        ]
        with (self.folder / "log").open("wb") as log:
            daemon = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            yield daemon
            daemon.terminate()
            if daemon.wait(30):
                raise self._failure(daemon)
        finally:
            daemon.kill()
            daemon.wait()

    def _failure(self, daemon: subprocess.Popen[bytes]) -> Exception:
        lines = (self.folder / "log").read_text(errors="replace").splitlines()[-30:]
        if daemon.returncode == 2:
            return BadInputError(
                *(x.removeprefix("error: ") for x in lines if x.startswith("error"))
            )
        what = "gave no permit for a minute" if daemon.returncode is None else "ended"
        return DaemonFailedError("\n".join([f"the daemon {what}; its log:", *lines]))

    def _sort(
        self, daemon: subprocess.Popen[bytes], jobs: list[Future[None]], watch: Watcher | None
    ) -> Report:
        world, ours, theirs = self.world, psutil.Process(), psutil.Process(daemon.pid)
        before: tuple[float, float] | None = None
        while True:
            time.sleep(LOOK_EVERY_S)
            for job in jobs:
                if job.done():
                    job.result()
            with self.lock:
                # Well behind the present, so as not to overtake a request that is on its way.
                world.advance(time.monotonic_ns() - SECOND // 5)
                finished = world.finished
            if daemon.poll() is not None or world.stuck:
                raise self._failure(daemon)
            if before is None and world.plc.permit:
                before = _cpu_s(theirs, *theirs.children()), _cpu_s(ours)
            if before is None:
                continue
            if watch:
                watch(self)
            if finished:
                break
            if "crashes" in world.faults:
                self._crash()
        family, fed = [theirs, *theirs.children()], world.feeder.fed
        return {
            "time": "real",
            "cpu_ms_per_item": round(1000 * (_cpu_s(*family) - before[0]) / fed, 3),
            "memory_mb": _memory_mb(*family),
            "simulator": {
                "cpu_ms_per_item": round(1000 * (_cpu_s(ours) - before[1]) / fed, 3),
                "memory_mb": _memory_mb(ours),
            },
        }

    def _crash(self) -> None:
        world = self.world
        if world.crashes and world.now < world.crashes[-1] + CRASH_EVERY_NS:
            return
        status = self.status()
        pids = list(dict.fromkeys(status["processes"].values()))
        if status["mode"] == Mode.SORTING and all(pids):
            world.crashes.append(time.monotonic_ns())
            os.kill(pids[(len(world.crashes) + self._scenario.seed) % len(pids)], signal.SIGKILL)

    def _judge(self, costs: Report) -> Report:
        setup, figures = self._scenario.setup, Figures(self._scenario)
        bare_ms = {name: round(model.bare_ms(300), 3) for name, model in setup.models.items()}
        capacity = 1000 / sum(bare_ms.values()) if bare_ms else None
        overloaded = bool(capacity and setup.station.items.rate_per_s > SATURATED * capacity)
        senses = Pictured(setup, self.world, self._stock)
        referee = Referee(setup, self.world, senses, overloaded, True, figures.add)
        alarms = set()
        for record in read_records(self.folder / FILE_NAME):
            if isinstance(record, ItemRecord):
                referee.receive(record)
            elif isinstance(record, AlarmRecord):
                alarms.add(record.alarm)
        referee.review(final=True)
        costs |= {
            "bare_model_ms": bare_ms,
            "inference_capacity_per_s": capacity and round(capacity, 1),
            "alarms": sorted(alarms),
        }
        return figures.report(self.world, referee, costs)


def _wired(station: StationFile, link: dict[str, Any], sockets: dict[str, Path]) -> StationFile:
    update: dict[str, Any] = {"recipe": "recipe.toml", "plc": station.plc.model_copy(update=link)}
    for key in ("cameras", "spectrometers"):
        update[key] = []
        for sensor in getattr(station, key):
            devices = [
                Device(lanes=device.lanes, options={"socket": str(sockets.get(name, ""))})
                for name, device in sensor.served(station.lanes).items()
            ]
            update[key].append(sensor.model_copy(update={"devices": devices}))
    return station.model_copy(update=update)


def _cpu_s(*processes: psutil.Process) -> float:
    """Children that have ended are counted with their parent."""
    total = 0.0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def _memory_mb(*processes: psutil.Process) -> int:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return round(total / 1e6)
