"""Has the faults that try the records take turns, each on a line that has come right."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from sorter.core.modes import MODES, Mode
from sorter.core.record import ItemRecord, Record
from sorter.core.units import SECOND
from sorter.daemon.places import SOCKET_NAME
from sorter.simulator.daemon_process import DaemonProcess
from sorter.simulator.disk_faults import ALARMS, DiskFaults
from sorter.simulator.faults import DISK, SWAPS
from sorter.simulator.feeder import Body
from sorter.simulator.kills import Kills
from sorter.simulator.report import OUTAGES, Report
from sorter.simulator.scenario import Scenario
from sorter.simulator.swaps import Swaps
from sorter.simulator.world import World

CATCH_UP_NS = 10 * SECOND  # that the run's end waits for the records after a disk fault

Status = dict[str, Any]


class RecordFaults:
    def __init__(
        self, scenario: Scenario, world: World, daemon: DaemonProcess, state: Path, folder: Path
    ) -> None:
        faults, self._world = scenario.faults, world
        self._wanted = bool(faults & {"all-killed", *SWAPS, *DISK})
        self._daemon, self.disk = daemon, DiskFaults(faults, daemon.family)
        self.kills: Kills | None = None
        self.swaps: Swaps | None = None
        if "all-killed" in faults:
            self.kills = Kills(world, scenario.seed, state, daemon.kill_all)
        if faults & SWAPS:
            self.swaps = Swaps(scenario.setup, faults, state / SOCKET_NAME, folder)
        self._well_ns = self._lifted_ns = 0
        self._disks_turn = True

    def look(self, ask: Callable[[], Status]) -> bool:
        """Whether the run may end."""
        if not self._wanted:
            return True
        try:
            status = None if self._daemon.killed else ask()
        except OSError:
            status = None
        now, world = time.monotonic_ns(), self._world
        feeding = world.feeder.fed < world.items
        sorting = bool(status and MODES[Mode(status["mode"])].permit)
        writing = bool(status and all(each["alarm"] not in ALARMS for each in status["alarms"]))
        outage = any(world.troubles.struck(name, now, now) for name in OUTAGES)
        well = feeding and sorting and writing and not (outage or self.disk.active)
        self._well_ns = (self._well_ns or now) * well
        # A change that a kill or the disk broke off would count as refused.
        busy = bool(self.swaps and self.swaps.busy)
        well_ns = (now - self._well_ns) * (well and not busy)
        if status:
            self.disk.look(now, status, well_ns * self._disks_turn * (not world.troubles.on_cue))
        if self.disk.active:
            self._lifted_ns, self._disks_turn = now, not self.kills
            return False
        if self.kills and feeding and not (busy or outage):
            self.kills.look(now, sorting, well_ns)
            self._disks_turn |= self._daemon.killed
        if self.swaps and status and not self._daemon.killed:
            self.swaps.look(now, status, well, ending=not feeding)
        settled = writing or now > self._lifted_ns + CATCH_UP_NS
        return sorting and settled and not (self.swaps and self.swaps.busy)

    def close(self) -> None:
        self.disk.lift(time.monotonic_ns())
        if self.swaps:
            self.swaps.close()

    def note(self, record: Record) -> None:
        self.disk.note(record)
        if self.kills:
            self.kills.note(record)

    def report(
        self, items: Iterable[tuple[Body, ItemRecord | None]], changes: list[tuple[int, str]]
    ) -> Report:
        """With `failures`, any of which makes the run not clean."""
        report: Report = {"disk_faults": self.disk.report()}
        failures = [
            f"{r['fault']} raised no alarm" for r in report["disk_faults"] if not r["alarms"]
        ]
        if self.kills:
            report["kills"] = self.kills.report(items)
        if self.swaps:
            report["swaps"] = self.swaps.report(changes, self._world.troubles)
        for key in filter(report.get, ("kills", "swaps")):
            failures += report[key].pop("failures")
        return report | {"failures": failures}
