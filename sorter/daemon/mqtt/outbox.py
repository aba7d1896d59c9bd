"""Stays connected to the broker, and keeps its retained topics as they should be."""

import asyncio
import contextlib
import hashlib
import time
from collections.abc import Callable, Iterable

import msgspec
from aiomqtt import MqttError
from paho.mqtt.subscribeoptions import SubscribeOptions

from sorter.core.errors import BadInputError
from sorter.daemon.mqtt.connection import BrokerError, Connection, Message, connected
from sorter.daemon.mqtt.orders import MqttSetup
from sorter.daemon.mqtt.payloads import FORMAT, Body, Event, iso

RETRY_AFTER_S = (1.0, 1.0, 2.0, 2.0, 5.0)
TWIN_GONE_AFTER_S = 20.0  # several of its heartbeats
SIMULATED = ".simulated"  # no name has a dot, so it never takes a real line's topics or commands
LINK, RETAINED, COMMANDS = "link", "retained", "commands"


class _State(msgspec.Struct):
    online: bool
    run: str


class Outbox:
    def __init__(self, setup: MqttSetup, commanded: Callable[[bytes, bool], None]) -> None:
        """`commanded` is given each command, and whether it was retained."""
        self.troubles = {LINK: f"{setup.broker.address}: it has not answered yet"}
        self.up, self.sent = asyncio.Event(), 0
        self._setup, self._commanded = setup, commanded
        self._root = f"{setup.prefix}/{setup.line}{SIMULATED * setup.simulated}"
        self._connection: Connection | None = None
        self._kept: dict[str, Body] = {}
        self._messages: dict[str, Message] = {}
        self._changed, self._leaving = asyncio.Event(), False
        self._twin_until_s = 0.0

    @property
    def twin(self) -> str:
        if time.monotonic() > self._twin_until_s:
            return ""
        return f"another line publishes as {self._root}; give each its own name or prefix"

    @property
    def trouble(self) -> str:
        return next(filter(None, (*self.troubles.values(), self.twin)), "")

    def keep(self, topic: str, body: Body, again: bool = False) -> None:
        """Only the latest counts, so this never waits and nothing piles up."""
        if again or self._kept.get(topic) != body:
            self._kept[topic] = body
            self._messages[topic] = self._message(topic, body, retain=True)
            self._changed.set()

    def offline(self, why: str) -> Body:
        return {"online": False, "run": str(self._setup.run), "why": why}

    def leave(self) -> None:
        self._leaving = True
        self.keep("state", self.offline("stopped"))

    async def send(self, events: Iterable[Event]) -> None:
        await self._send([self._message(*event) for event in events])

    async def run(self) -> None:
        """Until it has left."""
        # By run: a broker then drops this line's own dead connection, and never a namesake's.
        digest = hashlib.sha256(f"{self._root} {self._setup.run}".encode()).hexdigest()
        identifier, failures = f"sorter{digest[:16]}", 0
        will = self._message("state", self.offline("lost") | {"time": None}, retain=True)
        while not self._leaving:
            began_s = time.monotonic()
            try:
                async with connected(self._setup.broker, identifier, will) as connection:
                    await self._serve(connection)
                return
            except (BrokerError, BadInputError) as error:
                self.troubles[LINK] = str(error)
            failures = 0 if time.monotonic() - began_s > RETRY_AFTER_S[-1] else failures
            await asyncio.sleep(RETRY_AFTER_S[min(failures, len(RETRY_AFTER_S) - 1)])
            failures += 1

    async def _serve(self, connection: Connection) -> None:
        await connection.unless_lost(self._subscribe(connection))
        self._connection, self.troubles[LINK] = connection, ""
        self.up.set()
        try:
            await connection.unless_lost(self._converse(connection))
        finally:
            self._connection = None
            self.up.clear()

    async def _converse(self, connection: Connection) -> None:
        async with asyncio.TaskGroup() as tasks:
            listening = tasks.create_task(self._listen(connection))
            await self._retain()
            listening.cancel()

    async def _subscribe(self, connection: Connection) -> None:
        await connection.subscribe(f"{self._root}/state")
        if self._setup.commands:
            # Unless the flag is passed on, one that is retained now would look like any other.
            only_new = SubscribeOptions.RETAIN_DO_NOT_SEND
            options = SubscribeOptions(1, retainAsPublished=True, retainHandling=only_new)
            (code,) = await connection.subscribe(f"{self._root}/commands", options=options)
            denied = f"the broker does not let this line read {self._root}/commands"
            self.troubles[COMMANDS] = denied if getattr(code, "is_failure", False) else ""

    async def _retain(self) -> None:
        """All of them at first, as the broker may have restarted with none."""
        held: dict[str, Message] = {}
        while True:
            self._changed.clear()
            last = self._leaving
            due = {key: each for key, each in self._messages.items() if held.get(key) is not each}
            try:
                await self._send(list(due.values()))
            except BrokerError as error:
                self.troubles[RETAINED] = str(error)
                await asyncio.sleep(RETRY_AFTER_S[-1])
                continue
            held |= due
            self.troubles[RETAINED] = ""
            if last:
                return
            await self._changed.wait()

    async def _listen(self, connection: Connection) -> None:
        with contextlib.suppress(MqttError):  # the connection knows better why it ended
            async for message in connection.messages:
                assert isinstance(message.payload, bytes)
                if message.topic.value == f"{self._root}/commands":
                    self._commanded(message.payload, message.retain)
                elif not message.retain:
                    self._overheard(message.payload)

    def _overheard(self, payload: bytes) -> None:
        try:
            state = msgspec.json.decode(payload, type=_State)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return
        known = self.twin
        if state.run != str(self._setup.run):
            self._twin_until_s = time.monotonic() + TWIN_GONE_AFTER_S * state.online
        # So that a new namesake learns of this line, and a dead connection's will does not stand.
        if (self.twin != known or not state.online) and self._kept.get("state", {}).get("online"):
            self.keep("state", self._kept["state"], again=True)
        if not state.online and state.run != str(self._setup.run):  # what it left is not ours
            for topic in self._kept.keys() - {"state"}:
                self.keep(topic, self._kept[topic], again=True)

    async def _send(self, messages: list[Message]) -> None:
        if not self._connection:
            raise BrokerError(self.troubles[LINK] or "the connection was closed")
        await self._connection.send(messages)
        self.sent += len(messages)

    def _message(self, topic: str, body: Body, retain: bool = False) -> Message:
        head: Body = {"format": FORMAT, "line": self._setup.line, "time": iso(time.time_ns())}
        head |= {"simulated": True} if self._setup.simulated else {}
        return Message(f"{self._root}/{topic}", msgspec.json.encode(head | body), retain)
