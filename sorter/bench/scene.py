"""A simulated line in real time with all that a plant puts round it: screen, panels and broker."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import psutil

from sorter.bench.broker import Broker, compared
from sorter.bench.panels import Panel, chromium, panels
from sorter.config.mqtt import Mqtt
from sorter.config.screen import Screen
from sorter.core.errors import BadInputError
from sorter.records.schema import FILE_NAME
from sorter.simulator.daemon_process import DaemonFailedError
from sorter.simulator.mosquitto import HOST, mosquitto
from sorter.simulator.realtime import RealtimeRun
from sorter.simulator.report import Report
from sorter.simulator.scenario import Scenario
from sorter.simulator.screen_process import ScreenProcess, screen_process
from sorter.simulator.stand import SHORT_PATHS

LOOK_EVERY_S, PATIENCE_S, GIVE_UP_S = 0.2, 30.0, 10.0

Say = Callable[[str], None]


@dataclass(frozen=True)
class Scene:
    run: RealtimeRun
    sorting: Future[Report]
    broker: Broker
    browsers: list[Panel]
    screen: ScreenProcess

    def processes(self) -> dict[str, psutil.Process]:
        """Each of the controller's, and the screen's."""
        status = self.run.status()
        pids = status["processes"] | {"mqtt": status["mqtt"]["pid"], "screen": self.screen.pid}
        names = {pid: name for name, pid in reversed(pids.items())}  # devices may share one
        others = {name: psutil.Process(pid) for pid, name in reversed(names.items()) if pid}
        return {"control": self.run.daemon.family()[0], **others}

    def viewers(self) -> int:
        self.screen.look()
        return self.screen.viewers

    def feed(self, on: bool) -> None:
        self.run.world.feeder.switched_on = on

    def empty(self) -> bool:
        world = self.run.world
        gone = world.motion.at(time.monotonic_ns()) > world.last_trail_mm + world.end_mm
        return gone and not self.run.status()["in_flight"]

    def delivered(self) -> Report:
        return compared(self.broker.events(), self.run.state / FILE_NAME)

    def require(self, met: Callable[[], object], what: str) -> None:
        _require(self.sorting, met, what)

    def wait(self, met: Callable[[], object], within_s: float = GIVE_UP_S) -> bool:
        return _wait(self.sorting, met, within_s)


def require_tools(bench: str) -> None:
    needed = {
        "playwright, to drive the browsers: pip install playwright": find_spec("playwright"),
        "Chromium: apt install chromium": chromium(),
        "mosquitto, as the broker: apt install mosquitto": mosquitto(),
    }
    if missing := [f"bench {bench} needs {what}" for what, found in needed.items() if not found]:
        raise BadInputError(*missing)


@contextmanager
def brokered(scenario: Scenario) -> Iterator[tuple[Scenario, Broker, Path]]:
    """Wired to a running broker that is sent every item. Gives a state folder too."""
    with (
        tempfile.TemporaryDirectory(prefix="sorter-", dir=SHORT_PATHS) as name,
        closing(Broker(Path(name))) as broker,
    ):
        broker.run()
        broker.events()
        mqtt = Mqtt(host=HOST, port=broker.port, items=True, when_simulated=True)
        yield with_tables(scenario, mqtt=mqtt, screen=Screen()), broker, Path(name, "state")


def with_tables(scenario: Scenario, **tables: object) -> Scenario:
    station = scenario.setup.station.model_copy(update=tables)
    return replace(scenario, setup=replace(scenario.setup, station=station))


def play(
    run: RealtimeRun,
    broker: Broker,
    sizes: Sequence[tuple[int, int]],
    trial: Callable[[Scene], Report],
    say: Say,
) -> tuple[Report, Report]:
    """What the trial found, and the referee. It begins with the pages open and the feeder off."""
    abandoned = threading.Event()

    def unless_abandoned(_: RealtimeRun) -> None:
        if abandoned.is_set():  # so that Ctrl-C waits for no referee
            raise CancelledError

    run.world.feeder.switched_on = False
    with ThreadPoolExecutor(1) as pool:
        with panels(sizes) as browsers:
            sorting = pool.submit(run.run, unless_abandoned)
            try:
                _require(sorting, lambda: run.world.permit, "the line to start")
                with screen_process(run.folder, run.state) as screen:
                    for panel in browsers:
                        panel.open(screen.wait())
                    _require(sorting, lambda: run.status()["mqtt"]["pid"], "the MQTT process")
                    found = trial(Scene(run, sorting, broker, browsers, screen))
            except BaseException:
                abandoned.set()
                raise
            run.finish()
        say("The referee is judging.")
        return found, sorting.result()


def _require(sorting: Future[Report], met: Callable[[], object], what: str) -> None:
    if not _wait(sorting, met, 3 * PATIENCE_S):
        raise DaemonFailedError(f"waited in vain for {what}")


def _wait(sorting: Future[Report], met: Callable[[], object], within_s: float) -> bool:
    """Raises what the line has."""
    until_s = time.monotonic() + within_s
    while not met():
        if sorting.done():
            sorting.result()
        if time.monotonic() >= until_s:
            return False
        time.sleep(LOOK_EVERY_S)
    return True
