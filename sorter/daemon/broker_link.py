"""The control process's end of the plant's MQTT link. It holds no message, so nothing grows."""

import asyncio
import contextlib
import math
import os
import time
from collections.abc import Callable
from typing import Any

from sorter.config.mqtt import Mqtt
from sorter.core import events
from sorter.core.alarms import Alarm
from sorter.core.messages import Ready
from sorter.daemon.control_socket import signed
from sorter.daemon.inference_pool import Spawn
from sorter.daemon.log import log
from sorter.daemon.mqtt.credentials import open_to_all, password_of, tls_of
from sorter.daemon.mqtt.orders import Broker, Finish, Finished, MqttSetup, Progress, Refused
from sorter.daemon.recording import Recording
from sorter.daemon.setup import Setup
from sorter.daemon.supervision import START_WITHIN_S, Worker
from sorter.records.entries import Change

GRACE_S = 10.0  # a broker's restart is no alarm
RESTATE_AFTER_S = 30.0
LOOK_EVERY_S = 0.5
HUNG_AFTER_S = 30.0
GOODBYE_WITHIN_S = 2.5
LEAST_PACE_PER_S, CATCH_UP = 500.0, 3.0  # the second is a multiple of the line's rate


def broker_of(table: Mqtt) -> Broker:
    given: dict[str, Any] = {key: getattr(table, key) for key in Broker.__struct_fields__}
    given["port"] = table.port or (8883 if table.tls else 1883)
    return Broker(**given)


def checked(table: Mqtt | None) -> list[str]:
    """Refuses files that will not do, and gives warnings. It calls no broker."""
    if not table:
        return []
    broker, warnings = broker_of(table), []
    tls_of(broker)
    if table.password_env and table.password_env not in os.environ:
        warnings.append(f"{table.password_env} is not set here; the daemon needs it for MQTT")
    elif (password := password_of(broker)) and password != password.strip():
        warnings.append("the MQTT password begins or ends with a space, which is sent with it")
    if table.commands and not (table.user or table.certificate):
        warnings.append("MQTT commands are on, with no user: whoever the broker lets in gives them")
    return [*warnings, *open_to_all(broker)]


class BrokerLink:
    def __init__(
        self,
        setup: Setup,
        simulated: bool,
        recording: Recording,
        spawn: Spawn,
        tell: Callable[[events.Event], None],
    ) -> None:
        self._note, self._spawn, self._tell = recording.note, spawn, tell
        self._worker: Worker | None = None
        self._connected, self._why = False, "its process has not started yet"
        self._sent = self._skipped = 0
        self._finished = asyncio.Event()
        station = setup.station
        table = self._table = station.mqtt
        if not table or (simulated and not table.when_simulated):
            return
        own = MqttSetup(
            broker=broker_of(table),
            prefix=table.prefix,
            line=station.name,
            run=recording.run,
            state=str(setup.state),
            simulated=simulated,
            bench=bool(station.bench),
            items=table.items,
            backlog_items=table.backlog_items,
            pace_per_s=max(LEAST_PACE_PER_S, CATCH_UP * station.items.rate_per_s),
            commands=list(table.commands),
            recipes=table.recipes,
        )
        self._worker = Worker(
            "sorter.daemon.mqtt.worker", own, Progress | Refused | Finished, [],
            HUNG_AFTER_S, START_WITHIN_S, self._received, self._died,
        )  # fmt: skip

    def start(self) -> None:
        """Once the control socket is served."""
        if self._worker:
            self._spawn(self._worker.run())
            self._spawn(self._watch())
        elif self._table:
            log.info("mqtt: off, as this line is simulated; see mqtt.when_simulated")

    async def finish(self) -> None:
        """Once the journal has the run's last records. What is not sent now, the next run sends."""
        if self._worker and self._connected:
            self._worker.send(Finish())
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._finished.wait(), GOODBYE_WITHIN_S)

    def status(self) -> dict[str, Any] | None:
        if not self._worker:
            return None
        link = {"connected": self._connected, "pid": self._worker.pid, "why": self._why}
        return link | {"sent": self._sent, "skipped": self._skipped}

    async def _watch(self) -> None:
        well_s, raised, raised_s = time.monotonic(), "", -math.inf
        while True:
            await asyncio.sleep(LOOK_EVERY_S)
            now, why = time.monotonic(), self._why
            well_s = well_s if why else now
            due = now - raised_s > RESTATE_AFTER_S if raised else now - well_s > GRACE_S
            if why != raised and (due or not why):
                raised, raised_s = why, now
                self._tell(events.Warned(time.monotonic_ns(), Alarm.BROKER_DOWN, why))

    def _received(self, message: Ready | Progress | Refused | Finished) -> None:
        if isinstance(message, Progress):
            self._connected, self._why = message.connected, message.why
            self._sent += message.sent
            self._skipped += message.skipped
            if message.skipped:
                why = f"{self._skipped} skipped so far"
                self._tell(events.Warned(time.monotonic_ns(), Alarm.ITEMS_UNSENT, why, True))
        elif isinstance(message, Refused):
            who = signed("MQTT", os.getuid())
            self._note(Change(who, "mqtt-refused", message.command, {"why": message.why}))
        elif isinstance(message, Finished):
            self._finished.set()

    def _died(self, why: str) -> None:
        self._connected, self._why = False, f"the MQTT worker failed: {why}"
