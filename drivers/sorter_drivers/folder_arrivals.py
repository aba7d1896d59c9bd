"""The files of a watched folder that are yet to be measured, and whose turn it is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sorter_drivers.folder_ledger import Ledger
from sorter_drivers.folder_watch import Stamp


@dataclass
class Arrival:
    stamp: Stamp
    since: float  # when it was first seen so. By our clock, as a share's own may be far off
    retry: float = 0.0  # set aside until then
    settled: bool = False  # listed unchanged after the time to settle


class Arrivals:
    def __init__(self, ledger: Ledger, settle_s: float) -> None:
        self.waiting = dict[str, Arrival]()  # oldest first
        self.returned = set[str]()  # names that left the folder, and have a new file now
        self._gone = set[str]()
        self._ledger, self._settle_s = ledger, settle_s

    def update(self, listed: dict[str, Stamp], now: float) -> list[str]:
        """Returns the files that were removed while they waited for their turn."""
        ledger = self._ledger
        changed = {name: stamp for name, stamp in listed.items() if not ledger.is_done(name, stamp)}
        self._follow_renames(listed, changed)
        fresh = {}
        for name, stamp in changed.items():
            if ledger.is_done(name, stamp):
                continue
            if name in self._gone and ledger.files.get(name, stamp)[:2] != stamp[:2]:
                self.returned.add(name)
            arrival = self.waiting.get(name)
            fresh[name] = arrival if arrival and arrival.stamp == stamp else Arrival(stamp, now)
            fresh[name].settled = now >= fresh[name].since + self._settle_s
        inodes = {arrival.stamp.inode for arrival in fresh.values()}  # a renamed one is not lost
        removed = [
            name
            for name, arrival in self.waiting.items()
            if name not in listed and arrival.settled and arrival.stamp.inode not in inodes
        ]
        self.waiting = dict(sorted(fresh.items(), key=_age))
        self.returned &= fresh.keys()
        gone = [name for name in ledger.files if name not in listed]
        self._gone = set(gone)
        ledger.trim(gone)
        return removed

    def _follow_renames(self, listed: dict[str, Stamp], changed: dict[str, Stamp]) -> None:
        names = {_identity(stamp): name for name, stamp in changed.items()}
        renamed = {
            old: names[_identity(was)]
            for old, was in (self._ledger.files.items() if names else ())
            if _identity(was) in names and (old not in listed or listed[old].inode != was.inode)
        }
        self._ledger.rename(renamed)

    def due(self, now: float) -> Iterator[tuple[str, Arrival]]:
        """One that is settling holds up those younger; one that is set aside does not."""
        for name, arrival in self.waiting.items():
            if not arrival.settled:
                return
            if now >= arrival.retry:
                yield name, arrival

    def next_to_settle(self) -> float:
        times = (arrival.since for arrival in self.waiting.values() if not arrival.settled)
        return min(times, default=float("inf")) + self._settle_s


def _identity(stamp: Stamp) -> tuple[int, int, int]:
    return stamp.inode, stamp.size, stamp.written_ns


def _age(entry: tuple[str, Arrival]) -> tuple[int, str]:
    """Many files of a burst share a time, and then scan9 comes before scan10."""
    return entry[1].stamp.written_ns, re.sub(r"\d+", lambda number: number[0].zfill(20), entry[0])
