"""The inference process, and around a swap the one that is warming up or finishing."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sorter.core.commands import Infer
from sorter.core.errors import BadInputError
from sorter.core.events import Inferred
from sorter.core.item import Item
from sorter.core.messages import Ready
from sorter.daemon.products import Vetted
from sorter.daemon.supervision import HUNG_AFTER_S, START_WITHIN_S, Worker
from sorter.inference.worker import kind_of

Spawn = Callable[[Any], asyncio.Task[None]]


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
        gpu: bool,
        spawn: Spawn,
        inferred: Callable[[Inferred], None],
        changed: Callable[[bool, str], None],
    ) -> None:
        """`changed` is told when the one in force comes up, or goes down and why."""
        self._slots, self._gpu, self._spawn = slots, gpu, spawn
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
                settle(True, "")
            else:
                self._inferred(message)

        member.worker = Worker(
            "sorter.inference.worker", product.for_worker(self._slots, self._gpu), Inferred,
            [*self._slots.values()], HUNG_AFTER_S + 3 * product.item_ms / 1000, START_WITHIN_S,
            received, lambda why: settle(False, why), awaited=True,
        )  # fmt: skip
        member.task = self._spawn(member.worker.run())
        return member
