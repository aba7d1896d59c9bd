"""The inference process, and around a swap the one that is warming up or finishing."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sorter.config.station import Inference
from sorter.core.commands import Infer
from sorter.core.errors import BadInputError
from sorter.core.events import Inferred
from sorter.core.item import Item
from sorter.core.messages import Ready
from sorter.daemon.log import log
from sorter.daemon.products import Vetted
from sorter.daemon.supervision import START_WITHIN_S, Worker
from sorter.inference.jobs import kind_of
from sorter.inference.session import Gpu
from sorter.inference.worker import InferenceSetup

Spawn = Callable[[Any], asyncio.Task[None]]
ENGINES = ".engines"  # hidden, so that no backup takes them to another GPU
GPU_START_WITHIN_S = 900.0  # TensorRT builds for minutes


def inference_worker(
    setup: InferenceSetup, received: Callable[[Inferred | Ready], None], died: Callable[[str], None]
) -> Worker:
    return Worker(
        "sorter.inference.worker", setup, Inferred, [*setup.slots.values()], setup.hung_after_s,
        GPU_START_WITHIN_S if setup.gpu else START_WITHIN_S, received, died, awaited=True,
    )  # fmt: skip


@dataclass(eq=False)
class Member:
    kinds: set[str]
    latest: int = 0  # the last item that it was given
    up: bool = False
    why: str = ""
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    worker: Worker = field(init=False)
    task: asyncio.Task[None] = field(init=False)


class InferencePool:
    def __init__(
        self,
        slots: dict[str, int],
        settings: Inference,
        state: Path,
        spawn: Spawn,
        inferred: Callable[[Inferred], None],
        changed: Callable[[bool, str], None],
    ) -> None:
        """`changed` is told when the one in force comes up, or goes down and why."""
        self._slots, self._threads, self._spawn = slots, settings.threads, spawn
        gpu = Gpu(fp16=settings.fp16, batch=settings.batch, engines=str(state / ENGINES))
        self._gpu = gpu if settings.gpu else None
        self._inferred, self._changed = inferred, changed
        self._members: list[Member] = []  # the first is in force

    @property
    def pid(self) -> int | None:
        return self._members[0].worker.pid

    def start(self, first: Vetted) -> None:
        self._members = [self._new(first)]

    def send(self, job: Infer) -> None:
        kind = kind_of(job.model, job.tile_px, job.pixels)
        member = next(each for each in self._members if kind in each.kinds)
        member.latest = max(member.latest, job.item)
        member.worker.send(job)

    async def warm(self, product: Vetted) -> Member:
        """One that can serve it now. It must then be adopted, or dismissed."""
        if (current := self._members[0]).kinds >= product.costs_ns.keys():
            return current
        member = self._new(product)
        try:
            await member.settled.wait()
            if not member.up:
                raise BadInputError(f"its inference process did not start: {member.why}")
        except BaseException:
            self.dismiss(member)
            raise
        return member

    def dismiss(self, member: Member) -> None:
        if member not in self._members:
            member.task.cancel()

    def adopt(self, member: Member) -> None:
        if member not in self._members:
            self._members.insert(0, member)
            self._changed(member.up, member.why)

    def retire(self, in_flight: Callable[[], list[Item]]) -> None:
        """Ends those that no item can still need."""
        if len(self._members) > 1:
            items = in_flight()
            uses = {use for item in items for use in item.plan.models}
            needed = {kind_of(use.digest, use.tile_px, use.pixels) for use in uses}
            for member in self._members[1:]:
                owes = any(item.number <= member.latest for item in items)
                if not (owes or member.kinds & needed - self._members[0].kinds):
                    self._members.remove(member)
                    member.task.cancel()

    def _new(self, product: Vetted) -> Member:
        member = Member(set(product.costs_ns))

        def settle(up: bool, why: str) -> None:
            member.up, member.why = up, why
            member.settled.set()
            if self._members[:1] == [member]:
                self._changed(up, why)

        def received(message: Inferred | Ready) -> None:
            if isinstance(message, Ready):
                for note in message.notes:
                    log.info("%s", note)
                settle(True, "")
            else:
                self._inferred(message)

        setup = product.for_worker(self._slots, self._gpu, self._threads)
        member.worker = inference_worker(setup, received, lambda why: settle(False, why))
        member.task = self._spawn(member.worker.run())
        return member
