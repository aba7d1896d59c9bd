"""Copies readings out of their slots before they are overwritten. It never touches the disk."""

from collections.abc import Callable
from typing import NamedTuple

from sorter.records.budget import Budget
from sorter.records.readings import pack_readings
from sorter.records.topics import Batch, Wanted
from sorter.sensing.arrays import Pixels

Fetch = Callable[[str, int], Pixels | None]  # by device and generation


class Copy(NamedTuple):
    wanted: Wanted
    traced: bool
    readings: bytes


class Load(NamedTuple):
    """A batch with all that it needs to be written."""

    batch: Batch
    copies: list[Copy]
    raw: list[bytes]
    missed: int  # readings that were wanted, and are not here

    @property
    def size(self) -> int:
        return sum(len(each.readings) for each in self.copies) + sum(map(len, self.raw))


class Copier:
    def __init__(self, gb_per_hour: float, fetch: Fetch) -> None:
        self._budget, self._fetch = Budget(gb_per_hour), fetch

    def load(self, batch: Batch, room: float = float("inf"), reserved: int = 0) -> Load:
        """The last `reserved` bytes of `room` are only for readings that are to be kept."""
        copies, missed = [], 0
        for each in batch.wanted:
            traced = each.traced and self._budget.chooses(each.item, each.now)
            if not (traced or each.why):
                continue
            views = {}
            for view, device, slot in each.slots if room > (0 if each.why else reserved) else ():
                if (data := self._fetch(device, slot)) is not None:
                    views[view] = data
            missed += len(views) < len(each.slots)
            if views:
                copies.append(Copy(each, traced, packed := pack_readings(each.item, views)))
                room -= len(packed)
                self._budget.spend(len(packed) * traced)
        return Load(batch, copies, [], missed)
