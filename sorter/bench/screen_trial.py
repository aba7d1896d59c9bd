"""What is done to a line, its broker and its panels while the screen is measured."""

import signal
import time
from collections.abc import Callable
from concurrent.futures import Future

import psutil

from sorter.bench.broker import Broker, compared
from sorter.bench.panels import Panel
from sorter.bench.usage import Floors, Groups, Shares
from sorter.daemon.asking import request
from sorter.records.schema import FILE_NAME
from sorter.simulator.daemon_process import DaemonFailedError
from sorter.simulator.realtime import RealtimeRun
from sorter.simulator.report import Report
from sorter.simulator.screen_process import ScreenProcess, screen_process

STEPS = 6
LOOK_EVERY_S, PATIENCE_S, GIVE_UP_S, BIN_FULL_S = 0.2, 30.0, 10.0, 0.3

Say = Callable[[str], None]


class Trial:
    def __init__(
        self,
        run: RealtimeRun,
        sorting: Future[Report],
        broker: Broker,
        browsers: list[Panel],
        say: Say,
    ) -> None:
        self._run, self._sorting, self._broker, self._say = run, sorting, broker, say
        *self._measured, self._stalled = self._browsers = browsers
        self._groups: Groups = {}
        self._step_s = 0.0

    def carry_out(self, step_s: float) -> Report:
        run, self._step_s = self._run, step_s
        run.world.feeder.switched_on = False
        self._require(lambda: run.world.permit, "the line to start")
        with screen_process(run.folder, run.state) as screen:
            for panel in self._browsers:
                panel.open(screen.wait())
            self._require(lambda: run.status()["mqtt"]["pid"], "the MQTT process")
            self._groups = self._processes(screen)
            parts = self._under_load(screen)
            request(run.state, "lot-end")
            self._wait(lambda: self._delivered()["met"], PATIENCE_S)
            return parts | {"broker": self._delivered(), "noticed_ms": self._losses()}

    def _under_load(self, screen: ScreenProcess) -> Report:
        broker, world, cut_off = self._broker, self._run.world, {}
        world.feeder.switched_on = True
        self._step("Warming up, with no broker.", alarm=True)
        for panel in self._measured:
            panel.measure()
        first = world.feeder.fed + 1
        shares = Shares(self._groups | {"browser": self._measured[0].family()})
        broker.run()
        early, later = self._step("The broker has started."), []
        for how, trouble, stall, news in (
            ("frozen", broker.freeze, self._stalled.frozen, "The broker and a browser are frozen."),
            ("hung", broker.close, self._stalled.hung, "The broker is gone, and a page hangs."),
        ):
            trouble()
            with stall():
                later.append(self._step(news, alarm=True))
                cut_off[how] = self._wait(lambda: self._viewers(screen) < len(self._browsers))
            broker.run()
            later.append(self._step("Both are back."))
            cut_off[how] &= self._wait(lambda: self._viewers(screen) == len(self._browsers))
        world.feeder.switched_on, cpu = False, shares.of_a_core()
        self._require(self._empty, "the belt to run empty")
        pages = {p.name: p.figures(range(first, world.feeder.fed + 1)) for p in self._measured}
        return {
            "pages": pages,
            "cut_off": cut_off,
            "memory": (early, {name: max(s.get(name, 0) for s in later) for name in later[-1]}),
            "cpu": cpu,
        }

    def _step(self, news: str, alarm: bool = False) -> dict[str, float]:
        """With a lot of its own. Gives the memory of its second half."""
        run, began_s, floors = self._run, time.monotonic(), Floors(self._groups)
        self._say(news)
        request(run.state, "lot-start")
        if alarm:
            run.world.bins.fill(name := run.world.station.plant.bin_switches[0])
            time.sleep(BIN_FULL_S)
            run.world.bins.empty(name)
        self._wait(lambda: False, began_s + self._step_s / 2 - time.monotonic())
        self._wait(floors.look, self._step_s / 2)
        return floors.mb

    def _losses(self) -> Report:
        """On an empty belt, as they are no faults for the referee to judge."""
        self._say("Freezing the daemon, then killing it.")
        daemon = self._run.daemon
        control = daemon.family()[0]
        try:
            found = {"frozen": self._noticed_ms(control.suspend)}
        finally:
            control.send_signal(signal.SIGCONT)
        self._require(self._back, "the daemon to thaw")
        found["killed"] = self._noticed_ms(daemon.kill)
        self._require(self._back, "the daemon to restart")
        return found

    def _noticed_ms(self, strike: Callable[[], None]) -> int | None:
        """By the slower page."""

        def waits() -> list[float]:
            times = [[ms for ms in p.lost_ms() if ms >= struck_ms] for p in self._measured]
            return [each[0] - struck_ms for each in times] if all(times) else []

        struck_ms = time.time_ns() // 10**6
        strike()
        return round(max(waits())) if self._wait(waits) else None

    def _processes(self, screen: ScreenProcess) -> Groups:
        status = self._run.status()
        pids = status["processes"] | {"mqtt": status["mqtt"]["pid"], "screen": screen.pid}
        names = {pid: name for name, pid in reversed(pids.items())}  # devices may share one
        groups = {"control": self._run.daemon.family()[:1]}
        for pid, name in names.items():  # a station's devices together
            groups.setdefault(name.partition(".")[0], []).append(psutil.Process(pid))
        return groups

    def _viewers(self, screen: ScreenProcess) -> int:
        screen.look()
        return screen.viewers

    def _empty(self) -> bool:
        world = self._run.world
        gone = world.motion.at(time.monotonic_ns()) > world.last_trail_mm + world.end_mm
        return gone and not self._run.status()["in_flight"]

    def _back(self) -> bool:
        return all(panel.live for panel in self._measured) and self._run.world.permit

    def _delivered(self) -> Report:
        return compared(self._broker.events(), self._run.state / FILE_NAME)

    def _require(self, met: Callable[[], object], what: str) -> None:
        if not self._wait(met, 3 * PATIENCE_S):
            raise DaemonFailedError(f"waited in vain for {what}")

    def _wait(self, met: Callable[[], object], within_s: float = GIVE_UP_S) -> bool:
        until_s = time.monotonic() + within_s
        while not met():
            if self._sorting.done():
                self._sorting.result()
            if time.monotonic() >= until_s:
                return False
            time.sleep(LOOK_EVERY_S)
        return True
