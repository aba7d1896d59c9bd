"""Running counts, recent latencies and the latest item, for the status."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

import numpy as np

from sorter.core.record import ItemRecord, Result
from sorter.records.entries import Product

RECENT = 200
PUBLISHED = "item", "seen_ns", "source", "outputs", "process", "grade", "rule", "ordered", "reason"


def percentiles(values: Collection[float]) -> dict[str, float]:
    if not values:
        return dict.fromkeys(("p50", "p99", "p999", "max"), 0.0)
    marks = np.percentile(np.asarray(values, float), (50, 99, 99.9, 100), method="higher")
    return dict(zip(("p50", "p99", "p999", "max"), marks.round(3).tolist(), strict=True))


class Tally:
    def __init__(self, product: Product) -> None:
        self.product(product)
        self._latest: tuple[float, ItemRecord] | None = None
        self._exits: Counter[str] = Counter()
        self._reasons: Counter[str] = Counter()
        self._unknown = 0
        self._latencies: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=RECENT))

    def product(self, product: Product) -> None:
        cards = {use.output: product.models[use.name].card for use in product.plan.models}
        self._units = {name: card["unit"] for name, card in cards.items() if "unit" in card}

    def add(self, record: ItemRecord) -> None:
        self._latest = time.time(), record
        exit_ = record.ordered if record.result is Result.MEASURED else record.exit
        if exit_ is None:
            self._unknown += 1
        else:
            self._exits[exit_] += 1
        if record.reason:
            self._reasons[record.reason] += 1
        for station, latency in record.latency_ms.items():
            self._latencies[station].append(latency)

    def status(self) -> dict[str, Any]:
        return {
            "items": self._exits.total() + self._unknown,
            "exits": dict(self._exits),
            "unknown": self._unknown,
            "reasons": dict(self._reasons),
            "latency_ms": {name: percentiles(values) for name, values in self._latencies.items()},
            "latest": self._latest and self._published(*self._latest),
        }

    def _published(self, time_s: float, record: ItemRecord) -> dict[str, Any]:
        when = datetime.fromtimestamp(time_s, UTC).isoformat(timespec="milliseconds")
        return {"time": when, **{k: getattr(record, k) for k in PUBLISHED}, "units": self._units}
