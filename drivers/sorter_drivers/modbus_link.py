"""The link to the PLC over Modbus RTU or TCP: a conversation, a port and the clock."""

import asyncio
import time
from collections.abc import Callable

from sorter.commissioning.probe import cause_of
from sorter.config.station import Plc
from sorter.core.commands import LinkCommand
from sorter.core.events import Event
from sorter.core.units import MS, SECOND, HostNs
from sorter.plc.requests import Conversation, Failure, Reply, Request
from sorter_drivers.modbus_master import Master
from sorter_drivers.modbus_port import Port


class ModbusLink:
    def __init__(self, plc: Plc, conversation: Conversation) -> None:
        self._plc, self._conversation = plc, conversation
        self._master = Master(plc)
        self.attempts = 0
        self._port: Port | None = None

    def submit(self, command: LinkCommand) -> None:
        self._conversation.submit(command)

    async def run(self, emit: Callable[[Event], None]) -> None:
        conversation, master, cycle_ns = self._conversation, self._master, 0
        try:
            while True:
                self.attempts += 1
                request = conversation.request
                start_ns = max(master.free_ns, request.not_before_ns)
                if pause_s := until_s(max(start_ns, cycle_ns if request.starts_cycle else 0)):
                    await asyncio.sleep(pause_s)
                if request.starts_cycle:
                    cycle_ns = time.monotonic_ns() + self._plc.poll_ms * MS
                try:
                    outcome = await self._exchange(request)
                except OSError as error:
                    self._close()  # a held descriptor makes a replugged adapter change its name
                    outcome = master.lost(time.monotonic_ns(), cause_of(error))
                if master.must_reopen:
                    self._close()
                if isinstance(outcome, Reply):
                    events = conversation.replied(outcome)
                else:
                    events = conversation.failed(*outcome)
                for event in events:
                    emit(event)
        finally:
            self._close()

    async def _exchange(self, request: Request) -> Reply | Failure:
        master = self._master
        if self._port is None:
            self._port = await Port.open(self._plc)
            master.opened(time.monotonic_ns())
            await asyncio.sleep(until_s(master.free_ns))
        return await exchange(master, self._port, request)

    def _close(self) -> None:
        if self._port:
            self._port.close()
            self._port = None


async def exchange(master: Master, port: Port, request: Request) -> Reply | Failure:
    frame = master.frame(request)
    give_up_ns = time.monotonic_ns() + master.times_ns(request.shape)[1]
    while left_over := port.read():
        now = time.monotonic_ns()
        master.overheard(left_over, now)
        if now > give_up_ns:
            return master.jammed(now)
        await asyncio.sleep(until_s(master.free_ns))
    sent_ns = time.monotonic_ns()
    port.write(frame)
    master.sent(request, sent_ns)
    while True:
        await port.wait(until_s(master.wake_ns))
        # Read even after a timeout: it may be this process that was held up, not the reply.
        now, data = time.monotonic_ns(), port.read()
        if outcome := master.heard(data, time.monotonic_ns() if data else now):
            return outcome


def until_s(time_ns: HostNs) -> float:
    return max(time_ns - time.monotonic_ns(), 0) / SECOND
