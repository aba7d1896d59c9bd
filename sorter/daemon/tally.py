"""Running counts, recent latencies and the latest item, for the status; and the meters."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

from sorter.core.reasons import Reason
from sorter.core.record import AlarmRecord, ItemRecord, Record
from sorter.daemon.control_socket import Handlers, Request
from sorter.daemon.meters import Meters
from sorter.daemon.percentiles import percentiles
from sorter.records.entries import Product
from sorter.records.summary import went

RECENT = 200
RATE_OVER_S = 5
RECENT_LOTS = 8  # a lot's last items are recorded after it has ended
MOST_LOTS = 1000  # on a line whose status nobody asks for
PUBLISHED = "item", "seen_ns", "source", "outputs", "process", "grade", "rule", "ordered", "reason"

Exits = Counter[str | None]  # None: unknown


def _counts(exits: Exits) -> dict[str, Any]:
    known = {name: count for name, count in exits.items() if name is not None}
    return {"items": exits.total(), "exits": known, "unknown": exits[None]}


class Tally:
    def __init__(
        self, product: Product, open_lots: dict[int, Exits], counted: Collection[object] = ()
    ) -> None:
        """`open_lots` are as earlier runs left them; `counted` are (boot, lane, tag) in them."""
        self._counted = counted
        self._meters = Meters()
        self.product(product)
        self._latest: tuple[float, ItemRecord] | None = None
        self._exits, self._lots = Exits(), open_lots
        self._reasons: Counter[str] = Counter()
        self._latencies: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=RECENT))
        self._spares: deque[float] = deque(maxlen=RECENT)
        self._times: deque[float] = deque()

    @property
    def handlers(self) -> Handlers:
        return {"meters": (Request, self._metered)}

    def product(self, product: Product) -> None:
        cards = {use.output: product.models[use.name].card for use in product.plan.models}
        self._units = {name: card["unit"] for name, card in cards.items() if "unit" in card}
        self._meters.expect(product.plan)

    def note(self, record: Record) -> None:
        """Of any record but an item's."""
        if isinstance(record, AlarmRecord):
            self._meters.alarm(record)

    def add(self, record: ItemRecord) -> None:
        self._latest, exit_ = (time.time(), record), went(record)
        self._exits[exit_] += 1
        self._meters.item(record, exit_)
        again = (
            record.reason is Reason.EARLIER_RUN
            and (record.boot, record.lane, record.tag) in self._counted
        )
        if record.lot and not again:
            self._lot(record.lot)[exit_] += 1
        if record.reason:
            self._reasons[record.reason] += 1
        for station, latency in record.latency_ms.items():
            self._latencies[station].append(latency)
        if record.spare_ms is not None:
            self._spares.append(record.spare_ms)
        self._times.append(now := time.monotonic())
        self._forget(now)

    def status(self, open_lots: list[int]) -> dict[str, Any]:
        """Items count under the last of `open_lots`."""
        self._forget(time.monotonic())
        for lot in sorted(self._lots.keys() - open_lots)[:-RECENT_LOTS]:
            del self._lots[lot]
        spares = sorted(self._spares)
        return {
            **_counts(self._exits),
            "lot_counts": _counts(self._lot(open_lots[-1])) if open_lots else None,
            "reasons": dict(self._reasons),
            "items_per_s": len(self._times) / RATE_OVER_S,
            "spare_ms": {"least": spares[0], "p50": spares[len(spares) // 2]} if spares else None,
            "latency_ms": {name: percentiles(values) for name, values in self._latencies.items()},
            "units": self._units,
            "latest": self._latest and self._published(*self._latest),
        }

    async def _metered(self, request: Request) -> dict[str, Any]:
        return self._meters.read()

    def _lot(self, lot: int) -> Exits:
        if lot not in self._lots:
            if len(self._lots) >= MOST_LOTS:
                del self._lots[min(self._lots)]
            self._lots[lot] = Exits()
        return self._lots[lot]

    def _forget(self, now: float) -> None:
        while self._times and self._times[0] < now - RATE_OVER_S:
            self._times.popleft()

    def _published(self, time_s: float, record: ItemRecord) -> dict[str, Any]:
        when = datetime.fromtimestamp(time_s, UTC).isoformat(timespec="milliseconds")
        return {"time": when, **{k: getattr(record, k) for k in PUBLISHED}, "units": self._units}
