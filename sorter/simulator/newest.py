"""Keeps the referee to the newest items of a run, so that one of any length ends as quickly."""

from bisect import bisect_left, bisect_right
from operator import attrgetter, itemgetter

from sorter.core.record import ItemRecord, Record
from sorter.core.units import SECOND
from sorter.simulator.report import Report
from sorter.simulator.world import World

FEWEST = 1000  # that are judged, of a run that is longer than was asked for
MARGIN_NS = 5 * SECOND


class Newest:
    def __init__(self, world: World, most: int) -> None:
        self.forgotten = 0
        self._world, self._most = world, most
        self._from_ns = [0] * len(world.lanes)  # between each lane's last forgotten and its next

    def forget(self) -> None:
        """Under the world's lock."""
        world = self._world
        if (first := world.feeder.fed - self._most) <= self.forgotten:
            return
        gone_mm = world.motion.at(world.now - MARGIN_NS) - world.end_mm
        for lane, bodies in enumerate(world.lanes):
            old = bisect_left(bodies, first, key=attrgetter("number"))
            gone = bisect_left(bodies, gone_mm, key=attrgetter("trail"))
            if (count := min(old, gone, len(bodies) - 1)) > 0:
                between_mm = (bodies[count - 1].lead + bodies[count].lead) / 2
                self._from_ns[lane] = world.motion.reach(between_mm)
                world.lanes[lane] = bodies[count:]  # a device may be drawing from the old list
                self.forgotten += count
        del world.air.errors_mm[: -self._most]

    @property
    def rows(self) -> int | None:
        """So many of the journal's last hold all that are left, which end out of order."""
        return 2 * (self._world.feeder.fed - self.forgotten) if self.forgotten else None

    def holds(self, record: Record) -> bool:
        if self.forgotten and isinstance(record, ItemRecord):
            return record.seen_ns >= self._from_ns[record.lane - 1]
        return True

    def products(self, changes: list[tuple[int, str]]) -> list[tuple[int, str]]:
        return in_force_from(min(self._from_ns), changes)

    def noted(self, report: Report) -> Report:
        """So that the five counts still sum to `fed`."""
        if not self.forgotten:
            return report
        fed = report["fed"] - self.forgotten
        rate = round(report["items_per_s"] * report["as_decided"] / fed, 2)
        return report | {"fed": fed, "as_decided_per_s": rate, "unjudged": self.forgotten}


def in_force_from(time_ns: int, changes: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """Each product that the referee is told of costs it the opening of its models."""
    return changes[max(bisect_right(changes, time_ns - MARGIN_NS, key=itemgetter(0)) - 1, 0) :]
