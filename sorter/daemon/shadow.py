"""Has a product judge the items that the line has sorted, with no say in where they go."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from sorter.core import events
from sorter.core.alarms import Alarm
from sorter.core.messages import Ready
from sorter.core.record import ItemRecord
from sorter.core.rules import Plan
from sorter.daemon.inference_pool import Spawn
from sorter.daemon.products import Vetted
from sorter.daemon.recording import Recording
from sorter.daemon.setup import Setup
from sorter.daemon.shadow_worker import ShadowSetup, Tried, Try
from sorter.daemon.supervision import Worker
from sorter.records.entries import Numbered

MOST_WAITING = 64
PATIENCE_S = 300.0  # a busy line may leave it no core for a long time


class Shadow:
    def __init__(
        self,
        setup: Setup,
        slots: dict[str, int],
        recording: Recording,
        spawn: Spawn,
        tell: Callable[[events.Event], None],
    ) -> None:
        self.product: Vetted | None = None
        self._setup, self._slots, self._recording = setup, slots, recording
        self._spawn, self._tell = spawn, tell
        self._running: tuple[Worker, asyncio.Task[None]] | None = None
        self._ready = False
        self._waiting: dict[int, Numbered] = {}
        self._counts = dict.fromkeys(("compared", "disagreed", "skipped"), 0)

    def start(self, product: Vetted) -> None:
        self.stop()
        self.product, line = product, self._setup.line
        self._recording.publish(product.product)
        models = product.for_worker(self._slots, gpu=False)  # a GPU has no lower priority
        about = product.product.id, product.product.plan
        worker = Worker(
            "sorter.daemon.shadow_worker",
            ShadowSetup(*about, models, line.exit_names, line.failsafe_exit),
            Tried, [*self._slots.values()], PATIENCE_S, PATIENCE_S, self._received, self._died,
        )  # fmt: skip
        self._running = worker, self._spawn(worker.run())

    def stop(self) -> None:
        if self._running:
            self._running[1].cancel()
            self._died("")
        self.product = self._running = None
        self._counts = dict.fromkeys(self._counts, 0)

    def offer(self, entry: Numbered, plan: Plan) -> None:
        record = entry.record
        assert isinstance(record, ItemRecord)
        if not self._running or record.rule is None:
            return
        if self._ready and len(self._waiting) < MOST_WAITING:
            self._waiting[record.item] = entry
            self._running[0].send(Try(record, plan))
        else:
            self._counts["skipped"] += 1

    def status(self) -> dict[str, Any] | None:
        if not (self.product and self._running):
            return None
        product = self.product.product
        about = {"name": product.plan.name, "id": product.id, "pid": self._running[0].pid}
        return about | {"ready": self._ready} | self._counts

    def _received(self, message: Ready | Tried) -> None:
        if isinstance(message, Ready):
            self._ready = True
            self._tell(events.Warned(time.monotonic_ns(), Alarm.SHADOW_DOWN))
        elif (entry := self._waiting.pop(message.item, None)) and (result := message.result):
            self._counts["compared"] += 1
            self._recording.publish(result)
            if result.exit != result.live_exit:
                self._counts["disagreed"] += 1
                self._recording.tracer.want(entry, "shadow")
        elif entry:
            self._counts["skipped"] += 1

    def _died(self, why: str) -> None:
        self._ready = False
        self._counts["skipped"] += len(self._waiting)
        self._waiting.clear()
        self._tell(events.Warned(time.monotonic_ns(), Alarm.SHADOW_DOWN, why))
