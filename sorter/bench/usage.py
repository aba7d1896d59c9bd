"""The memory and the CPU time of named groups of processes, over a run."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import psutil

from sorter.simulator.daemon_process import cpu_s

Groups = dict[str, list[psutil.Process]]


def private_mb(process: psutil.Process) -> float:
    """Without files and shared rings, of which ever more pages get touched."""
    memory = process.memory_info()
    return float(memory.rss - memory.shared) / 1e6


def by_station(processes: dict[str, psutil.Process]) -> Groups:
    """A station's devices together."""
    groups: Groups = {}
    for name, process in processes.items():
        groups.setdefault(name.partition(".")[0], []).append(process)
    return groups


class Floors:
    """The least that each group held at any look, which no passing peak can raise."""

    def __init__(
        self, groups: Groups, gauge: Callable[[psutil.Process], float] = private_mb
    ) -> None:
        self.least: dict[str, float] = {}
        self._groups, self._gauge = groups, gauge

    def look(self) -> None:
        for name, processes in self._groups.items():
            with contextlib.suppress(psutil.Error):
                held = round(sum(map(self._gauge, processes)), 2)
                self.least[name] = min(held, self.least.get(name, held))


def growth(early: dict[str, float], late: dict[str, float], most_mb: float) -> dict[str, Any]:
    """One that ended in between is a miss."""
    grown = {name: round(late[name] - mb, 1) for name, mb in early.items() if name in late}
    met = grown.keys() == early.keys() and max(grown.values()) <= most_mb
    return {"early_mb": early, "late_mb": late, "growth_mb": grown, "target": most_mb, "met": met}


class Shares:
    def __init__(self, groups: Groups) -> None:
        self._groups, self._began_s = groups, time.monotonic()
        self._before_s = self._spent_s()

    def of_a_core(self) -> dict[str, float]:
        lasted_s, spent_s = time.monotonic() - self._began_s, self._spent_s()
        return {
            name: round((spent_s[name] - s) / lasted_s, 3) for name, s in self._before_s.items()
        }

    def _spent_s(self) -> dict[str, float]:
        return {name: cpu_s(*group, waited_for=False) for name, group in self._groups.items()}
