"""Percentiles, in room that does not grow with the count of values."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from math import ceil

MARKS = {"p50": 0.5, "p99": 0.99, "p999": 0.999, "max": 1.0}


class Histogram:
    """In thousandths, which is as finely as a report gives them."""

    def __init__(self, values: Iterable[float] = ()) -> None:
        self.counts = Counter[int]()
        self.extend(values)

    def append(self, value: float) -> None:
        self.counts[round(1000 * value)] += 1

    def extend(self, values: Iterable[float]) -> None:
        self.counts.update([round(1000 * value) for value in values])

    def percentiles(self) -> dict[str, float]:
        values = sorted(self.counts) or [0]
        ranks = list(accumulate(self.counts[value] for value in values))
        return {
            name: values[bisect_left(ranks, ceil(share * (ranks[-1] - 1)) + 1) % len(values)] / 1000
            for name, share in MARKS.items()
        }


def percentiles(values: Iterable[float]) -> dict[str, float]:
    return Histogram(values).percentiles()
