"""What the control process counts for the metrics. Another process makes sense of it."""

import os
from bisect import bisect_left
from collections import defaultdict
from typing import Any

from msgspec import Struct

from sorter.core.alarms import Alarm
from sorter.core.record import AlarmRecord, ItemRecord
from sorter.core.rules import Plan
from sorter.core.views import station_of
from sorter.records.summary import Ending

LATENCY_EDGES_MS = 0.5, 1, 2, 3, 5, 7.5, 10, 15, 20, 30, 50, 100, 250, 1000
MARGIN_EDGES_MS = 0, 10, 30, 50, 100, 200, 300, 500, 750, 1000, 2000, 5000, 30_000
EARLIER_GRADES = 256  # all of one recipe's, whose items may still be on the belt


class Histogram(Struct):
    counts: list[int]  # up to each edge from the one before, and then beyond the last
    sum_ms: float = 0.0


class Metered(Struct):
    """The answer to `meters`. All of it is since the daemon started."""

    pid: int
    endings: list[tuple[Ending, int]]  # without grades, which would multiply them
    grades: dict[str, int]
    raised: dict[Alarm, int]
    latency: dict[str, Histogram]  # by station
    margin: Histogram


def _empty(edges: tuple[float, ...]) -> Histogram:
    return Histogram([0] * (len(edges) + 1))


class Meters:
    def __init__(self) -> None:
        self._endings: dict[tuple[Any, ...], int] = defaultdict(int)
        self._grades: dict[str, int] = defaultdict(int)  # the recipe in force has the last
        self._raised, self._standing = dict.fromkeys(Alarm, 0), set[tuple[Alarm, str]]()
        self._latency: dict[str, Histogram] = defaultdict(lambda: _empty(LATENCY_EDGES_MS))
        self._margin = _empty(MARGIN_EDGES_MS)

    def expect(self, plan: Plan) -> None:
        """Its counters start at zero, or Prometheus would miss the first item of each."""
        for grade in plan.grades:
            self._grades[grade.name] = self._grades.pop(grade.name, 0)
        for name in [*self._grades][: -len(plan.grades) - EARLIER_GRADES]:
            del self._grades[name]
        for station in plan.stations:
            self._latency.setdefault(station, _empty(LATENCY_EDGES_MS))

    def item(self, r: ItemRecord, went: str | None) -> None:
        self._endings[r.lane, None, r.reject, r.ordered, r.result, went, r.reason] += 1
        if r.grade is not None:
            self._grades[r.grade] += 1
        for view, ms in r.latency_ms.items():
            latency = self._latency[station_of(view)]
            latency.counts[bisect_left(LATENCY_EDGES_MS, ms)] += 1
            latency.sum_ms += ms
        if (spare_ms := r.spare_ms) is not None:
            self._margin.counts[bisect_left(MARGIN_EDGES_MS, spare_ms)] += 1
            self._margin.sum_ms += max(spare_ms, 0)  # a sum that fell would pass for a restart

    def alarm(self, record: AlarmRecord) -> None:
        key = record.alarm, record.subject
        if not record.active:
            self._standing.discard(key)
        elif key not in self._standing:  # else only its cause has changed
            self._standing.add(key)
            self._raised[record.alarm] += 1

    def read(self) -> dict[str, Any]:
        """The fields of a `Metered`."""
        return {
            "pid": os.getpid(),
            "endings": [*self._endings.items()],
            "grades": self._grades,
            "raised": self._raised,
            "latency": self._latency,
            "margin": self._margin,
        }
