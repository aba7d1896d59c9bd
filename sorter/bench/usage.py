"""The memory and the CPU time of named groups of processes, over a run."""

import contextlib
import ctypes
import mmap
import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from sorter.simulator.daemon_process import cpu_s

PRESENT_IN_A_FILE = 1 << 63 | 1 << 61  # the bits of a page's entry in /proc/PID/pagemap

Groups = dict[str, list[psutil.Process]]


def cpu_ms(pid: int) -> float:
    """To the nanosecond, where /proc counts in ticks of 10 ms."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, f"process {pid} has no clock")
    return 1000 * time.clock_gettime(clock.value)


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


def alone_mb(processes: Sequence[psutil.Process], but: Collection[str] = ()) -> int:
    """What their PSS would sum to, if no other process shared a library or a buffer with them.

    It leaves out the shared memory that is named in `but`.
    """
    private, pages = 0.0, defaultdict[tuple[str, str], set[int]](set)
    for process in processes:
        with contextlib.suppress(psutil.Error, FileNotFoundError, ProcessLookupError):
            private += private_mb(process)
            for file, numbers in _resident(
                process.pid, {f"/memfd:{name} (deleted)" for name in but}
            ):
                pages[file].update(numbers)
    return round(private + mmap.PAGESIZE * sum(map(len, pages.values())) / 1e6)


def _resident(pid: int, but: set[str]) -> Iterator[tuple[tuple[str, str], list[int]]]:
    """For each mapping of a file or of shared memory: its device and inode, and those pages."""
    with Path(f"/proc/{pid}/pagemap").open("rb", buffering=0) as table:
        for line in Path(f"/proc/{pid}/maps").read_text(errors="replace").splitlines():
            span, _, offset, device, inode, *name = line.split(maxsplit=5)
            if inode != "0" and but.isdisjoint(name):
                start, end = (int(each, 16) // mmap.PAGESIZE for each in span.split("-"))
                entries = np.frombuffer(
                    os.pread(table.fileno(), 8 * (end - start), 8 * start), "u8"
                )
                found = np.flatnonzero(entries & PRESENT_IN_A_FILE == PRESENT_IN_A_FILE)
                yield (device, inode), (found + int(offset, 16) // mmap.PAGESIZE).tolist()
