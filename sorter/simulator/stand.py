"""The simulated line in real time: its PLC on a port, and its devices on sockets."""

import contextlib
import gc
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sorter.config import plugins
from sorter.config.link_timing import request_ns
from sorter.config.station import FRAME_LINK, StationFile
from sorter.core.units import SECOND
from sorter.plc.requests import Request
from sorter.simulator.bus import EDGE
from sorter.simulator.cabinet import Answer
from sorter.simulator.devices import with_sockets
from sorter.simulator.outlets import Outlet, deliver_all
from sorter.simulator.scenario import Scenario
from sorter.simulator.sources import sources
from sorter.simulator.world import World

SHORT_PATHS = "/tmp"  # not TMPDIR: a socket's path is limited to 107 bytes
NEVER = (1 << 31) - 1


class Stand:
    def __init__(self, scenario: Scenario, kill_pc: Callable[[], None] = lambda: None) -> None:
        assert scenario.stock
        self._scenario, self._stock, self._kill_pc = scenario, scenario.stock, kill_pc
        self.world = World(scenario, time.monotonic_ns())
        self.lock = threading.Lock()  # around whatever moves the world on
        self.outlets: dict[str, Outlet] = {}
        self._jobs: list[Future[None]] = []

    def keep_up(self) -> None:
        """Call this often. Raises what the PLC's or the devices' thread has."""
        for job in self._jobs:
            if job.done():
                job.result()
        with self.lock:
            # Well behind the present, so as not to overtake a request that is on its way.
            self.world.advance(time.monotonic_ns() - SECOND // 5)

    @contextlib.contextmanager
    def running(self, folder: Path) -> Iterator[StationFile]:
        """Start the PLC and the devices. Gives the station file that leads to them."""
        station, stop = self._scenario.setup.station, threading.Event()
        with contextlib.ExitStack() as stack:
            plc = station.plc
            ends = (
                [self._swap]
                if plc.link == FRAME_LINK
                else [plc.address, self._answer, self._trouble]
            )
            slave = plugins.load("emulations", plc.link)(
                *ends, *[(plc.baud, plc.parity)] * plc.serial
            )
            stack.callback(slave.close)
            if station.plc.program == "mailbox" and station.mailbox.trigger == "eye":
                edges = stack.enter_context((folder / "edges").open("wb", buffering=0))
                self.world.pc_eye = lambda *edge: edges.write(EDGE.pack(*edge))
                eye = {"eye_driver": "simulated", "eye_options": {"edges": edges.name}}
                station = station.model_copy(
                    update={"mailbox": station.mailbox.model_copy(update=eye)}
                )
            paths = {name: folder / f"{n}.sock" for n, name in enumerate(self.world.instruments)}
            for name, source in sources(self.world, self._stock).items():
                self.outlets[name] = Outlet(paths[name], self.world.instruments[name], source)
                stack.callback(self.outlets[name].close)
            outlets = list(self.outlets.values())
            stack.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(0.0005)  # so that drawing a frame does not hold up a reply
            # A full collection walks every item so far, and the PLC would fall silent meanwhile.
            stack.callback(gc.set_threshold, *gc.get_threshold())
            gc.set_threshold(*gc.get_threshold()[:2], NEVER)
            pool = stack.enter_context(ThreadPoolExecutor(2))
            stack.callback(stop.set)
            self._jobs = [pool.submit(slave.serve, stop), pool.submit(deliver_all, outlets, stop)]
            yield _wired(station, slave.settings, paths)

    def _answer(self, received_ns: int, request: Request) -> Answer | None:
        arrived_ns = received_ns + request_ns(self.world.station.plc, *request.shape)
        with self.lock:
            answer = self.world.exchange(arrived_ns, request)
        if self.world.pc_dead(arrived_ns + 1):
            self._kill_pc()
        return answer

    def _trouble(self, time_ns: int) -> str | None:
        troubles = self.world.troubles
        if (fault := troubles.on_the_wire(time_ns)) in ("bad-crc", "late-reply"):
            troubles.spans["failure"].append((time_ns, time_ns + self.world.line.verdict_ns))
        return fault

    def _swap(self, now: int, received: bytes) -> bytes:
        with self.lock:
            return self.world.swap(now, received)


def _wired(station: StationFile, link: dict[str, Any], sockets: dict[str, Path]) -> StationFile:
    plc = station.plc.model_copy(update=link)
    return with_sockets(station, sockets).model_copy(update={"recipe": "recipe.toml", "plc": plc})
