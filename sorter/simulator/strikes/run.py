"""A run in real time that lasts just long enough for its faults to strike and to be got over."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sorter.config.mqtt import Mqtt
from sorter.simulator.mosquitto import HOST, Mosquitto
from sorter.simulator.realtime import RealtimeRun
from sorter.simulator.report import Report
from sorter.simulator.scenario import Scenario, prepare
from sorter.simulator.stand import SHORT_PATHS
from sorter.simulator.strikes.clock_steps import disorder
from sorter.simulator.strikes.conductor import conduct
from sorter.simulator.strikes.cues import LEAD_IN_S
from sorter.simulator.strikes.harms import HARMS
from sorter.simulator.strikes.rounds import Round
from sorter.simulator.strikes.scene import Scene, Steps, Strike
from sorter.simulator.strikes.wall_clock import WallClock
from sorter.simulator.visit import ENDLESS

LINE, MAILBOX = (Path(__file__).with_name(f"{name}.toml") for name in ("line", "mailbox"))
PLANNED_MOTION = {"ramps", "stops", "roll-back"}


def struck(faults: Sequence[str], seed: int, state: Path | None = None) -> Report:
    """The referee's report, with the faults' `signs` in the journal and `recover_s`."""
    faults = [name for name in HARMS if name in faults]
    parts = {HARMS[name].part for name in faults}
    given = frozenset(faults) | parts & {"shadow"}
    line = MAILBOX if "mailbox" in parts else LINE
    scenario = prepare(str(line), items=ENDLESS, faults=given, seed=seed)
    cabinet = scenario.cabinet
    scenario = replace(scenario, cabinet=lambda w: cabinet(w._replace(lead_in_s=LEAD_IN_S)))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory("", "sorter-", SHORT_PATHS)))
        clock, broker = WallClock(folder) if "clock" in parts else None, None
        if "MQTT" in parts:
            broker = stack.enter_context(closing(Mosquitto(folder)))
            broker.run()
            ours = Mqtt(host=HOST, port=broker.port, items=True, when_simulated=True)
            station = scenario.setup.station.model_copy(update={"mqtt": ours})
            scenario = replace(scenario, setup=replace(scenario.setup, station=station))
        run = _StruckRun(scenario, state, faults, broker, clock)
        script = stack.enter_context(closing(run.script()))
        return run.run(lambda _: next(script, None)) | {"faults": faults}


class _StruckRun(RealtimeRun):
    bare_runs = 10

    def __init__(
        self,
        scenario: Scenario,
        state: Path | None,
        faults: list[str],
        broker: Mosquitto | None,
        clock: WallClock | None,
    ) -> None:
        super().__init__(scenario, state)
        self._round, self._broker, self._clock = Round([*map(Strike, faults)]), broker, clock
        self._environment = clock.environment if clock else {}
        self.world.troubles.on_cue = True
        if PLANNED_MOTION.isdisjoint(faults):  # so that a stall need not wait for the plan's end
            self.world.motion.hold(self.world.station.belt.speed_m_s * 1000)

    def status(self) -> dict[str, Any]:
        if self.daemon.is_frozen or self.daemon.killed:
            raise ConnectionError
        return super().status()

    def script(self) -> Steps:
        scene = Scene(
            self._scenario.setup, self.world, self.lock, self.daemon, self._stand.outlets,
            self.mishaps, self._faults, self.folder, self.state, self._broker, self._clock,
        )  # fmt: skip
        with closing(conduct(scene, self._round)) as steps:
            for _ in steps:
                yield
                scene.status = {}
                with suppress(OSError):
                    scene.status = self.status()
        self.world.items = 0
        if not self.world.permit:
            self.finish()

    def _judge(self, costs: Report) -> Report:
        report, own = super()._judge(costs), self._round.report(self._written.records())
        own["failures"] += [*report["failures"], *(disorder(self.state) if self._clock else ())]
        return report | own | {"clean": report["clean"] and not own["failures"]}
