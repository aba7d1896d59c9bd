"""What a run of millions of items needs: figures that take no more room, and a word on its way."""

import sys
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from math import ceil

import psutil

LONG_ITEMS = 100_000
PARTS = 10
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


class Tenths:
    """This process's costs in each tenth of a long run."""

    def __init__(self, items: int) -> None:
        self.rows: list[dict[str, float]] = []
        self._items, self._fed, self._cpu_s = items, 0, time.process_time()

    def look(self, fed: int) -> None:
        if self._items < LONG_ITEMS or fed * PARTS < (len(self.rows) + 1) * self._items:
            return
        process, cpu_s = psutil.Process(), time.process_time()
        memory = process.memory_info()
        row = {
            "fed": fed,
            "memory_mb": round((memory.rss - memory.shared) / 1e6, 1),
            "descriptors": process.num_fds(),
            "cpu_ms_per_item": round(1000 * (cpu_s - self._cpu_s) / max(fed - self._fed, 1), 3),
        }
        self.rows.append(row)
        self._fed, self._cpu_s = fed, cpu_s
        print(", ".join(f"{key} {value}" for key, value in row.items()), file=sys.stderr)
