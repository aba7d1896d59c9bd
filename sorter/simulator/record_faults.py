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
        self._daemon, self._disk = daemon, DiskFaults(faults, daemon.family)
        self._kills: Kills | None = None
        self._swaps: Swaps | None = None
        if "all-killed" in faults:
            self._kills = Kills(world, scenario.seed, state, daemon.kill_all)
        if faults & SWAPS:
            self._swaps = Swaps(scenario.setup, faults, state / SOCKET_NAME, folder)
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
        well = feeding and sorting and writing and not (outage or self._disk.active)
        self._well_ns = (self._well_ns or now) * well
        # A change that a kill or the disk broke off would count as refused.
        busy = bool(self._swaps and self._swaps.busy)
        well_ns = (now - self._well_ns) * (well and not busy)
        if status:
            self._disk.look(now, status, well_ns * self._disks_turn)
        if self._disk.active:
            self._lifted_ns, self._disks_turn = now, not self._kills
            return False
        if self._kills and feeding and not (busy or outage):
            self._kills.look(now, sorting, well_ns)
            self._disks_turn |= self._daemon.killed
        if self._swaps and status and not self._daemon.killed:
            self._swaps.look(now, status, well, ending=not feeding)
        settled = writing or now > self._lifted_ns + CATCH_UP_NS
        return sorting and settled and not (self._swaps and self._swaps.busy)

    def close(self) -> None:
        self._disk.lift(time.monotonic_ns())
        if self._swaps:
            self._swaps.close()

    def note(self, record: Record) -> None:
        self._disk.note(record)
        if self._kills:
            self._kills.note(record)

    def report(
        self, items: Iterable[tuple[Body, ItemRecord | None]], changes: list[tuple[int, str]]
    ) -> Report:
        """With `failures`, any of which makes the run not clean."""
        report: Report = {"disk_faults": self._disk.report()}
        failures = [
            f"{r['fault']} raised no alarm" for r in report["disk_faults"] if not r["alarms"]
        ]
        if self._kills:
            report["kills"] = self._kills.report(items)
        if self._swaps:
            report["swaps"] = self._swaps.report(changes, self._world.troubles)
        for key in filter(report.get, ("kills", "swaps")):
            failures += report[key].pop("failures")
        return report | {"failures": failures}
