"""What a fault has to work with, and the ways in which it waits."""

import threading
import time
from bisect import insort
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from sorter.core.units import SECOND
from sorter.daemon.asking import ask
from sorter.daemon.changeover import BUSY
from sorter.daemon.places import SOCKET_NAME
from sorter.daemon.setup import Setup
from sorter.simulator.daemon_process import DaemonProcess
from sorter.simulator.mishaps import Mishaps
from sorter.simulator.mosquitto import Mosquitto
from sorter.simulator.outlets import Outlet
from sorter.simulator.record_faults import RecordFaults
from sorter.simulator.strikes.wall_clock import WallClock
from sorter.simulator.swaps import ANSWER_WITHIN_S, BY
from sorter.simulator.world import World

ITEMS = 12  # for a fault that only items can show

T = TypeVar("T")
Status = dict[str, Any]
Steps = Generator[None, None, None]  # it is taken a step further at each look


@dataclass
class Strike:
    fault: str
    start_ns: int = 0
    end_ns: int = 0  # of what the simulator did; its start, if the rest is up to the daemon
    failures: list[str] = field(default_factory=list)

    def land(self) -> None:
        self.start_ns = self.end_ns = time.monotonic_ns()

    @contextmanager
    def lasting(self) -> Iterator[None]:
        self.land()
        try:
            yield
        finally:
            self.end_ns = time.monotonic_ns()


@dataclass
class Scene:
    setup: Setup
    world: World
    lock: threading.Lock  # around whatever moves the world on
    daemon: DaemonProcess
    outlets: dict[str, Outlet]
    mishaps: Mishaps
    records: RecordFaults
    folder: Path
    state: Path
    broker: Mosquitto | None = None
    clock: WallClock | None = None
    status: Status = field(default_factory=dict)  # empty while the daemon does not answer

    @property
    def at_mm(self) -> float:
        return self.world.motion.at(time.monotonic_ns())

    def standing(self) -> set[str]:
        return {each["alarm"] for each in self.status.get("alarms", ())}

    def confess(self, trouble: str, from_ns: int) -> None:
        """Tells the referee of one that has lasted until now."""
        insort(self.world.troubles.spans[trouble], (from_ns, time.monotonic_ns()))

    def device(self, camera: bool) -> str:
        return next(n for n, i in self.world.instruments.items() if bool(i.spec.view) == camera)

    def items_fed(self) -> Steps:
        most = self.world.feeder.fed + ITEMS
        yield from until(lambda: self.world.feeder.fed >= most)

    def asked(self, command: str, **given: Any) -> Generator[None, None, Status]:
        """Again and again, until a daemon answers that is not busy."""
        pool, socket = ThreadPoolExecutor(1), self.state / SOCKET_NAME
        try:
            while True:
                yield from until(lambda: self.status)
                job = pool.submit(ask, socket, command, ANSWER_WITHIN_S, by=BY, **given)
                yield from until(job.done)
                if not job.exception() and job.result().get("error") != BUSY:
                    return job.result()
                yield
        finally:
            pool.shutdown(wait=False)


Act = Callable[[Scene, Strike], Steps]


def until(found: Callable[[], T | None]) -> Generator[None, None, T]:
    while not (value := found()):
        yield
    return value


def pause(seconds: float) -> Steps:
    yield from reach(time.monotonic_ns() + int(seconds * SECOND))


def reach(time_ns: int) -> Steps:
    yield from until(lambda: time.monotonic_ns() >= time_ns)


def within(seconds: float, steps: Generator[None, None, object]) -> Steps:
    """As many of the steps as fit in that time."""
    with closing(steps):
        for _ in zip(steps, pause(seconds), strict=False):
            yield
