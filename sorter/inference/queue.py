"""Earliest deadline first, shedding what cannot finish."""

import statistics
from collections import deque
from heapq import heappop, heappush

from sorter.core.commands import Infer
from sorter.core.reasons import Reason
from sorter.core.units import HostNs

COST_SAMPLES = 9
COST_MARGIN = 1.25


class Queue:
    """Schedules items, not jobs: half of an item's results is worth nothing."""

    def __init__(self, costs_ns: dict[str, int]) -> None:
        self._recent = {model: deque([cost], COST_SAMPLES) for model, cost in costs_ns.items()}
        self._jobs: dict[int, list[Infer]] = {}
        self._order: list[tuple[HostNs, int]] = []

    def __bool__(self) -> bool:
        return bool(self._order)

    def add(self, job: Infer) -> None:
        if job.item not in self._jobs:
            heappush(self._order, (job.deadline_ns, job.item))
        self._jobs.setdefault(job.item, []).append(job)

    def take(self, now: HostNs) -> tuple[list[Infer], Reason | None]:
        """The most urgent item's jobs, and the reason to shed them, if there is one."""
        jobs = self._jobs.pop(heappop(self._order)[1])
        left = max(job.deadline_ns for job in jobs) - now
        if not self._order:
            # Trying costs no one else, and corrects an estimate that has grown too gloomy.
            return jobs, None if left > 0 else Reason.LATE
        cost = sum(statistics.median(self._recent[job.model]) for job in jobs)
        return jobs, None if left > COST_MARGIN * cost else Reason.OVERLOAD

    def took(self, model: str, duration_ns: int) -> None:
        self._recent[model].append(duration_ns)
