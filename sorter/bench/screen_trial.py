"""What is done to a line, its broker and its panels while the screen is measured."""

import signal
import time
from collections.abc import Callable

from sorter.bench.scene import PATIENCE_S, Say, Scene
from sorter.bench.usage import Floors, Shares, by_station
from sorter.daemon.asking import request
from sorter.simulator.report import Report

STEPS = 6
BIN_FULL_S = 0.3


class Trial:
    def __init__(self, scene: Scene, step_s: float, say: Say) -> None:
        self._scene, self._run, self._step_s, self._say = scene, scene.run, step_s, say
        self._wait, self._require = scene.wait, scene.require
        *self._measured, self._stalled = scene.browsers
        self._groups = by_station(scene.processes())

    def carry_out(self) -> Report:
        parts, delivered = self._under_load(), self._scene.delivered
        request(self._run.state, "lot-end")
        self._wait(lambda: delivered()["met"], PATIENCE_S)
        return parts | {"broker": delivered(), "noticed_ms": self._losses()}

    def _under_load(self) -> Report:
        scene, broker, world, cut_off = self._scene, self._scene.broker, self._run.world, {}
        scene.feed(True)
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
                cut_off[how] = self._wait(lambda: scene.viewers() < len(scene.browsers))
            broker.run()
            later.append(self._step("Both are back."))
            cut_off[how] &= self._wait(lambda: scene.viewers() == len(scene.browsers))
        scene.feed(False)
        cpu = shares.of_a_core()
        self._require(scene.empty, "the belt to run empty")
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
        return floors.least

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

    def _back(self) -> bool:
        return all(panel.live for panel in self._measured) and self._run.world.permit
