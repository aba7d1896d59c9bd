"""What a run of millions of items costs, told as it goes."""

import sys
import time

import psutil

LONG_ITEMS = 100_000
PARTS = 10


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
