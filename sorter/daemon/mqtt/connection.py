"""One connection to the broker, with each way that it can fail put into words."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import aiomqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from sorter.daemon.mqtt.credentials import password_of, tls_of
from sorter.daemon.mqtt.orders import Broker

ANSWER_WITHIN_S = 5.0
KEEPALIVE_S = 10
WINDOW = 10  # unacknowledged messages; some brokers allow no more
MAX_PACKET_BYTES = 1 << 16  # the broker passes on nothing larger
MAX_UNREAD = 64
_NOT_LET_IN = 134, 135  # MQTT's codes for a bad user or password, and for not authorised


class Message(NamedTuple):
    topic: str
    payload: bytes
    retain: bool = False


class BrokerError(Exception):
    """In words for whoever looks after the line."""


class Connection(aiomqtt.Client):
    """aiomqtt takes a refusal for an acknowledgement and a hang-up for silence, so this listens
    to the paho client beneath it."""

    def __init__(self, broker: Broker, **options: Any) -> None:
        if broker.version == "5":
            limits = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            limits.MaximumPacketSize = MAX_PACKET_BYTES
            options |= {"protocol": aiomqtt.ProtocolVersion.V5, "properties": limits}
        super().__init__(
            broker.host,
            broker.port,
            username=broker.user,
            timeout=ANSWER_WITHIN_S,
            keepalive=KEEPALIVE_S,
            max_concurrent_outgoing_calls=WINDOW,
            max_queued_incoming_messages=MAX_UNREAD,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            **options,
        )
        self._broker, self._lost = broker, asyncio.Future[str]()
        self._let_in, self._refusals, self._refusal = False, 0, ""

    async def send(self, messages: Iterable[Message]) -> None:
        """In their order. It returns once the broker has taken every one."""
        queue, refusals = iter(messages), self._refusals

        async def pump() -> None:
            for topic, payload, retain in queue:
                await self.publish(topic, payload, 1, retain)
                if self._refusals != refusals:
                    return

        await self.unless_lost(*(pump() for _ in range(WINDOW)))
        if self._refusals != refusals:
            raise BrokerError(f"{self._broker.address}: {self._refusal}")

    async def unless_lost(self, *jobs: Awaitable[Any]) -> list[Any]:
        tasks = [asyncio.ensure_future(job) for job in jobs]
        together = asyncio.gather(*tasks)
        together.add_done_callback(_noted)
        try:
            awaited: list[asyncio.Future[Any]] = [together, self._lost]
            await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
            if together.done():
                return together.result()
        except aiomqtt.MqttError as error:
            self._lose(_worded(error))
        finally:
            for task in tasks:
                task.cancel()
        raise BrokerError(self._lost.result())

    def cut(self) -> None:
        """With no goodbye, so that the broker publishes the will."""
        self._lose("the connection was closed")
        self._client._sock_close()
        self._disconnected.add_done_callback(_noted)

    def _lose(self, why: str) -> None:
        if not self._lost.done():
            self._lost.set_result(f"{self._broker.address}: {why}")

    def _on_connect(
        self,
        client: Any,
        userdata: Any,
        flags: Any,
        reason_code: ReasonCode,
        properties: Any = None,
    ) -> None:
        self._let_in = not reason_code.is_failure
        if reason_code.value in _NOT_LET_IN:
            asked = "the user or password is wrong" if self._broker.user else "it wants a user"
            self._lose(f"it does not let this line in: {asked}")
        elif not self._let_in:
            older = '; try version = "3.1.1"' * ("version" in str(reason_code))
            self._lose(f"it refuses the connection ({reason_code}){older}")
        super()._on_connect(client, userdata, flags, reason_code, properties)

    def _on_disconnect(self, *told: Any, **named: Any) -> None:
        wants = "a client certificate that it trusts" if self._broker.tls else "tls = true"
        early = f"it hung up without an answer; it may want {wants}, or another `version`"
        # Some brokers hang up on a client whose message they have just refused.
        self._lose((self._refusal or "it closed the connection") if self._let_in else early)
        super()._on_disconnect(*told, **named)

    def _on_publish(
        self, client: Any, userdata: Any, mid: int, reason_code: ReasonCode, properties: Any
    ) -> None:
        if reason_code.is_failure:
            self._refusals += 1
            self._refusal = f"it refuses messages ({reason_code}); check this user's topic rights"
        super()._on_publish(client, userdata, mid, reason_code, properties)


@asynccontextmanager
async def connected(
    broker: Broker, identifier: str, will: Message | None = None
) -> AsyncIterator[Connection]:
    """Each begins a clean session, so the broker has queued nothing for it. Secrets are read
    anew each time, so changing one needs no restart."""
    password, tls = await asyncio.to_thread(lambda: (password_of(broker), tls_of(broker)))
    last_words = aiomqtt.Will(will.topic, will.payload, 1, will.retain) if will else None
    connection = Connection(
        broker, identifier=identifier, password=password, tls_context=tls, will=last_words
    )
    try:
        await connection.unless_lost(connection.__aenter__())
        yield connection
        await connection.__aexit__(None, None, None)
    except aiomqtt.MqttError as error:
        raise BrokerError(f"{broker.address}: {_worded(error)}") from None
    finally:
        connection.cut()


def _noted(future: asyncio.Future[Any]) -> None:
    """Its error has been put into words, so asyncio need not log it."""
    if not future.cancelled():
        future.exception()


def _worded(error: aiomqtt.MqttError) -> str:
    match cause := error.__context__:
        case ssl.SSLCertVerificationError():
            why = cause.verify_message.rstrip(".")
            return f"its certificate is not trusted ({why}); check `ca_file`, `host` and the clock"
        case ssl.SSLError() | ConnectionResetError():
            return "TLS could not be agreed; check that this port has it, and `certificate`"
        case socket.gaierror():
            return "that name cannot be found"
        case TimeoutError():
            return "it does not answer"
        case OSError():
            return f"cannot connect: {cause.strerror or cause}"
    return "it closed the connection"
