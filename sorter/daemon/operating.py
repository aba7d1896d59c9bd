"""What an operator asks of the line itself: a mode, or references."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from sorter.core import events
from sorter.core.alarms import Alarm
from sorter.core.commands import SHADES, Shade
from sorter.core.controller import Controller
from sorter.core.errors import BadInputError
from sorter.core.modes import Wish
from sorter.core.record import AlarmRecord, Record
from sorter.core.units import SECOND
from sorter.daemon.control_socket import Handlers, Request
from sorter.daemon.log import log
from sorter.daemon.recording import ANSWER_WITHIN_S
from sorter.daemon.state import State
from sorter.records.entries import Change


class Wishing(Request):
    remote: bool = False  # from someone who cannot see the line


class Operating:
    def __init__(
        self,
        core: Controller,
        state: State,
        stamp: Callable[[events.Event], None],
        note: Callable[[Change], None],
    ) -> None:
        """`stamp` gives an event its time, and tells the core."""
        self._core, self._state, self._stamp, self._note = core, state, stamp, note
        self.asked: Shade | None = None  # the reference that is being taken
        self._wishing, self._referencing = asyncio.Lock(), asyncio.Lock()
        self._storing: set[asyncio.Task[None]] = set()

    @property
    def handlers(self) -> Handlers:
        handlers: Handlers = {"status": (Request, self._nothing)}
        handlers |= {wish.value: (Wishing, partial(self._wish, wish)) for wish in Wish}
        return handlers | {shade: (Request, partial(self._reference, shade)) for shade in SHADES}

    def note(self, record: Record) -> None:
        """A stop that waits for the operator must outlast this run."""
        if isinstance(record, AlarmRecord) and record.alarm is Alarm.FAILSAFE_STOP:
            self._store_later(asyncio.create_task(self._remember()))

    async def _nothing(self, request: Request) -> None:
        pass

    async def _wish(self, wish: Wish, request: Wishing) -> None:
        if request.remote and self._core.health.situation.wish is Wish.CLEAN:
            if wish is Wish.STOP:
                return
            raise BadInputError("the line is being cleaned, and can only be started at the line")
        self._stamp(events.OperatorAsked(0, wish))  # a slow disk delays no stop
        self._note(Change(request.by, "wish", wish))
        stored = asyncio.create_task(self._remember())
        await asyncio.wait([stored], timeout=ANSWER_WITHIN_S)  # nor its answer, for long
        if stored.done():
            stored.result()
        else:
            self._store_later(stored)

    def _store_later(self, task: asyncio.Task[None]) -> None:
        self._storing.add(task)
        task.add_done_callback(self._stored_late)

    def _stored_late(self, task: asyncio.Task[None]) -> None:
        self._storing.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.warning("the operator's wish will not survive a restart: %s", error)

    async def _remember(self) -> None:
        async with self._wishing:
            health = self._core.health
            wish, held = health.situation.wish, (Alarm.FAILSAFE_STOP, "") in health.alarms
            feeding = wish in (Wish.START, Wish.BYPASS)
            await asyncio.to_thread(self._state.remember, Wish.STOP if held and feeding else wish)

    async def _reference(self, shade: Shade, request: Request) -> dict[str, Any]:
        renewal = self._core.renewal
        if not renewal.states:
            raise BadInputError("no device that needs references is running")
        async with self._referencing:
            for asked in (False, True):  # the line may be at one of its own
                if asked:
                    self.asked = shade
                    self._stamp(events.ReferenceAsked(0, (shade,)))
                while renewal.busy:  # noqa: ASYNC110 - the core has no events to wait for
                    await asyncio.sleep(events.TICK_NS / SECOND)
            self.asked = None
            taken = sorted(renewal.states.keys() - renewal.refused)
            outcome = {"taken": taken, "refused": dict(renewal.refused)}
        self._note(Change(request.by, "reference", shade, outcome))
        return outcome
