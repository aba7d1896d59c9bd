"""Has a product judge the items that the line has sorted, with no say in where they go."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from sorter.core import events
from sorter.core.alarms import Alarm
from sorter.core.messages import Ready
from sorter.core.record import ItemRecord
from sorter.core.rules import Plan, Verdict
from sorter.daemon.inference_pool import Spawn
from sorter.daemon.products import Vetted
from sorter.daemon.recording import Recording
from sorter.daemon.setup import Setup
from sorter.daemon.shadow_trial import ShadowSetup, Tried, Try, second_slots
from sorter.daemon.supervision import Worker
from sorter.records.entries import Numbered, Product, Shadowed
from sorter.records.teaching.shortfalls import shortfalls

MOST_WAITING = 64
MOST_UNSTORED = 2000  # beyond it, the room for records is left to the items' own
PATIENCE_S = 300.0  # a busy line may leave it no core for a long time
RESTART_AFTER_S = (1.0, 10.0, 60.0, 600.0)  # it starts over once a process has lasted the longest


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
        self._line, self._live, self._slots = setup.line, setup.plan, slots
        self._recording, self._spawn, self._tell = recording, spawn, tell
        self._running: tuple[Worker, asyncio.Task[None]] | None = None
        self._ready = False
        self._failures, self._started_s = 0, 0.0
        self._waiting: dict[int, tuple[Numbered, int]] = {}  # each with its live exit
        self._counts = dict.fromkeys(("compared", "disagreed", "skipped", "unjudged"), 0)
        recording.stream.listeners.add(self._published)

    def start(self, product: Vetted) -> None:
        self.stop()
        live = self._live
        self._recording.publish(product.product)
        self.product, self._live, self._failures = product, live, 0
        self._launch(product, 0.0)

    def stop(self) -> None:
        self._down("")
        self.product = None
        self._counts = dict.fromkeys(self._counts, 0)

    def offer(self, entry: Numbered, plan: Plan) -> None:
        record = entry.record
        assert isinstance(record, ItemRecord)
        if record.rule is None:
            self._count(Tried(record.item), None)
            return
        exits = (grade.exit for grade in plan.grades if grade.name == record.grade)
        live_exit = next(exits, self._line.failsafe_exit)
        if self._running and self._ready and len(self._waiting) < MOST_WAITING:
            self._waiting[record.item] = entry, live_exit
            self._running[0].send(Try(record, plan, live_exit))
        else:
            self._count(Tried(record.item), live_exit)

    def status(self) -> dict[str, Any] | None:
        if not (self.product and self._running):
            return None
        product = self.product.product
        return {
            "name": product.plan.name,
            "id": product.id,
            "pid": self._running[0].pid,
            "ready": self._ready,
            **self._counts,
            "warnings": list(shortfalls(self._live, product.plan)),
        }

    def _published(self, entry: Numbered) -> None:
        if isinstance(entry.record, Product):
            self._live = entry.record.plan

    def _launch(self, product: Vetted, after_s: float) -> None:
        models = product.for_worker(self._slots)  # never on a GPU, which has no lower priority
        worker = Worker(
            "sorter.daemon.shadow_worker",
            ShadowSetup(product.product.plan, models, self._line.failsafe_exit),
            Tried, [*self._slots.values()], PATIENCE_S, PATIENCE_S, self._received, self._died,
        )  # fmt: skip

        async def run() -> None:
            await asyncio.sleep(after_s)
            await worker.run()

        self._running, self._started_s = (worker, self._spawn(run())), time.monotonic() + after_s

    def _received(self, message: Ready | Tried) -> None:
        if isinstance(message, Ready):
            self._ready = True
            self._tell(events.Warned(time.monotonic_ns(), Alarm.SHADOW_DOWN))
        elif waiting := self._waiting.pop(message.item, None):
            self._count(message, waiting[1])
            if message.held:
                self._recording.tracer.want(_moved(waiting[0], message.held), "shadow")

    def _died(self, why: str) -> None:
        """A model that ends its process would do so again, and each start costs the line."""
        self._down(why)
        if time.monotonic() - self._started_s > RESTART_AFTER_S[-1]:
            self._failures = 0
        assert self.product
        self._launch(self.product, RESTART_AFTER_S[min(self._failures, len(RESTART_AFTER_S) - 1)])
        self._failures += 1

    def _down(self, why: str) -> None:
        if not self._running:
            return
        self._running[1].cancel()
        self._running, self._ready = None, False
        for item, (_, live_exit) in self._waiting.items():
            self._count(Tried(item), live_exit)
        self._waiting.clear()
        self._tell(events.Warned(time.monotonic_ns(), Alarm.SHADOW_DOWN, why))

    def _count(self, tried: Tried, live_exit: int | None) -> None:
        """An exit is empty where that side gave no verdict."""
        assert self.product
        verdict, names = tried.verdict or Verdict(-1), self._line.exit_names
        kind = "compared" if tried.verdict else "unjudged" if live_exit is None else "skipped"
        self._counts[kind] += 1
        self._counts["disagreed"] += bool(tried.verdict) and verdict.exit != live_exit
        if self._recording.stream.waiting < MOST_UNSTORED:
            result = Shadowed(
                item=tried.item,
                product=self.product.product.id,
                outputs=tried.outputs,
                grade=verdict.grade,
                rule=verdict.rule,
                reason=verdict.reason,
                exit=names[verdict.exit] if tried.verdict else "",
                live_exit="" if live_exit is None else names[live_exit],
            )
            self._recording.publish(result)


def _moved(entry: Numbered, held: dict[str, int]) -> Numbered:
    record = entry.record
    assert isinstance(record, ItemRecord)
    readings = {
        view: replace(each, device=second_slots(each.device), slot=held[view])
        for view, each in record.readings.items()
    }
    return replace(entry, record=replace(record, readings=readings))
