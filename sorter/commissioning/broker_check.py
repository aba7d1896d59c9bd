"""Examines the way to the plant's MQTT broker. It publishes nothing, and leaves no will."""

import asyncio
import logging
import secrets

from sorter.commissioning.findings import Finding
from sorter.config.mqtt import Mqtt
from sorter.core.errors import BadInputError
from sorter.daemon.broker_link import broker_of, checked
from sorter.daemon.mqtt.connection import BrokerError, connected

BROKER = "broker"
REMEDY = "check the network, the broker, and [mqtt] in the station file"


def broker_findings(table: Mqtt) -> list[Finding]:
    """To be run in a process of its own."""
    broker, found = broker_of(table), []

    async def visit() -> None:
        async with connected(broker, f"doctor{secrets.token_hex(8)}"):
            pass

    logging.disable()
    try:
        found += [Finding(BROKER, "warning", text, "see docs/mqtt.md") for text in checked(table)]
        asyncio.run(visit())
    except (BadInputError, BrokerError) as error:
        return [*found, Finding(BROKER, "failed", str(error), REMEDY)]
    how = f"as {broker.user}" if broker.user else "with no user"
    text = f"{broker.address} lets this line in {how}, {'with' if broker.tls else 'without'} TLS"
    return [*found, Finding(BROKER, "ok", text)]
