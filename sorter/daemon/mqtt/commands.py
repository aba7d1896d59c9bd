"""Carries out the commands that the station file allows, if they are fresh, and answers each."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Awaitable, Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from sorter.core.errors import BadInputError, UnansweredError
from sorter.core.units import SECOND
from sorter.daemon.asking import request
from sorter.daemon.mqtt import payloads
from sorter.daemon.mqtt.connection import BrokerError
from sorter.daemon.mqtt.orders import MqttSetup, Refused
from sorter.daemon.mqtt.payloads import Body, Event

MAX_BYTES = 4096
FRESH_S = 10.0
MOST_A_MINUTE, MOST_REFUSED = 60, 10  # past both, a command is not even answered
REMEMBERED = 256  # more than can come while one is fresh
RECIPE_WITHIN_S = 200.0
_NAMES = {"name", "supplier", "variety"}
KEYS = {
    "start": set[str](),
    "stop": set[str](),
    "lot-start": {*_NAMES, "resume", "rerun"},
    "lot-name": _NAMES,
    "lot-end": set[str](),
    "acknowledge": {"alarm", "subject"},
    "recipe": {"name"},
}

T = TypeVar("T")
Id = Annotated[str, msgspec.Meta(min_length=1, max_length=100)] | int


class _Named(msgspec.Struct):
    """As much as an answer needs."""

    id: Id | None = None
    command: Annotated[str, msgspec.Meta(max_length=40)] = ""


class _Command(msgspec.Struct):
    id: Id
    command: str
    time: Annotated[datetime, msgspec.Meta(tz=True)] | float  # or seconds since 1970
    by: Annotated[str, msgspec.Meta(max_length=80)] = ""
    rerun: bool = False


class Commands:
    def __init__(
        self,
        setup: MqttSetup,
        send: Callable[[list[Event]], Awaitable[None]],
        refused: Callable[[Refused], None],
        twin: Callable[[], str],
    ) -> None:
        self._setup, self._send, self._refused, self._twin = setup, send, refused, twin
        self._queue = asyncio.Queue[tuple[bytes, str]](MOST_A_MINUTE + MOST_REFUSED)
        self._times = deque[float]()
        self._outcomes: dict[bytes, Body | None] = {}  # by payload; None while under way

    def take(self, payload: bytes, retained: bool) -> None:
        now = time.monotonic()
        while self._times and self._times[0] < now - 60:
            self._times.popleft()
        if not payload or len(self._times) >= self._queue.maxsize or self._queue.full():
            return  # an empty one only clears a retained message
        self._times.append(now)
        objection = ""
        if retained:
            objection = "a retained command is never run; publish it without the retain flag"
        elif len(payload) > MAX_BYTES:
            objection = f"a command is limited to {MAX_BYTES} bytes"
        elif len(self._times) > MOST_A_MINUTE:
            objection = f"commands are limited to {MOST_A_MINUTE} a minute"
        self._queue.put_nowait((payload, objection))

    async def run(self) -> None:
        """In their order; but nothing waits for a recipe, whose models take seconds to open."""
        async with asyncio.TaskGroup() as others:
            while True:
                payload, objection = await self._queue.get()
                named = _Named()
                with contextlib.suppress(BadInputError):
                    named = _decoded(payload, _Named)
                job = others.create_task(self._handle(named, payload, objection))
                if named.command != "recipe":
                    await job

    async def _handle(self, named: _Named, payload: bytes, objection: str) -> None:
        # Not by its id alone: a sender that used one twice would be told of a stop that never was.
        if payload in self._outcomes:
            outcome = self._outcomes[payload]
        else:
            outcome = await self._outcome(named, payload, objection)
        if outcome:
            with contextlib.suppress(BrokerError):  # asked again, it is answered again
                await self._send([("answers", msgspec.structs.asdict(named) | outcome)])

    async def _outcome(self, named: _Named, payload: bytes, objection: str) -> Body:
        outcome: Body = {"ok": True}
        try:
            if objection := objection or self._twin():
                raise BadInputError(objection)
            command, given = self._vetted(payload)
            self._outcomes[payload] = None
            if len(self._outcomes) > REMEMBERED:
                del self._outcomes[next(iter(self._outcomes))]
            within_s = RECIPE_WITHIN_S if command.command == "recipe" else FRESH_S
            answer = await asyncio.to_thread(
                request, Path(self._setup.state), command.command, within_s, **given
            )
            outcome |= {"lot": payloads.lot(answer["changed"])} if "changed" in answer else {}
        except UnansweredError:
            outcome = {"ok": None, "why": "the line did not answer; it may or may not be done"}
        except (BadInputError, OSError) as error:
            outcome = {"ok": False, "why": str(error)[:1000]}
            self._refused(Refused(named.command if named.command in KEYS else "", outcome["why"]))
        if payload in self._outcomes:
            self._outcomes[payload] = outcome
        return outcome

    def _vetted(self, payload: bytes) -> tuple[_Command, Body]:
        """With the keys of the control socket's request."""
        command, given = _decoded(payload, _Command), _decoded(payload, dict[str, Any])
        if command.command not in self._setup.commands:
            raise BadInputError(f"the commands switched on are: {', '.join(self._setup.commands)}")
        given = {k: v for k, v in given.items() if k not in ("id", "command", "time", "by")}
        if others := sorted(given.keys() - KEYS[command.command]):
            raise BadInputError(f"{command.command} does not take {others[0][:40]!r}")
        sent_s = command.time.timestamp() if isinstance(command.time, datetime) else command.time
        if abs(time.time() - sent_s) > FRESH_S:
            now = payloads.iso(time.time_ns())
            raise BadInputError(f"its time must be within {FRESH_S:g} s of the line's, now {now}")
        if command.command == "recipe":
            if not (isinstance(name := given.get("name"), str) and name in self._setup.recipes):
                raise BadInputError(f"name must be one of {list(self._setup.recipes)}")
            given = {"file": self._setup.recipes[name]}
        if given.pop("rerun", False):
            given["kind"] = "rerun"
        if command.command in ("start", "stop"):
            given["remote"] = True
        if command.command != "stop":  # which is welcome however late
            given["before_ns"] = time.monotonic_ns() + int(FRESH_S * SECOND)
        return command, given | {"by": f"MQTT: {command.by}" if command.by else "MQTT"}


def _decoded(payload: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(payload, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInputError(f"expected JSON with id, time and command: {error}") from None
