"""Tries a link without writing to the PLC, and tells of all that was on the wire."""

import asyncio
import time
from pathlib import Path

from serial.tools.list_ports import comports

from sorter.commissioning.probe import Heard
from sorter.config.station import Plc
from sorter.core.units import MS
from sorter.core.wire import FRAME_BYTES
from sorter.plc.mailbox_talk import TRIGGER_START, frame
from sorter.plc.requests import Reply, Request
from sorter_drivers.modbus_frames import without_replies
from sorter_drivers.modbus_link import exchange, until_s
from sorter_drivers.modbus_master import NEVER_QUIET, Master
from sorter_drivers.modbus_picker import GATEWAY_REFUSALS, REFUSALS, REFUSED
from sorter_drivers.modbus_port import Port

BY_ID = Path("/dev/serial/by-id")
LISTEN_NS = 1500 * MS
GARBLED_BYTES = 4 * FRAME_BYTES


class _Tapped(Port):
    sent = heard = b""
    sent_ns = heard_ns = 0

    def read(self) -> bytes:
        if data := super().read():
            self.heard, self.heard_ns = self.heard + data, time.monotonic_ns()
        return data

    def write(self, data: bytes) -> None:
        self.sent, self.sent_ns = data, time.monotonic_ns()
        super().write(data)


class _Probe:
    def __init__(self) -> None:
        self._port: _Tapped | None = None
        self._settings: tuple[int, str] | None = None

    async def open(self, plc: Plc) -> None:
        await self._opened(plc)

    def close(self) -> None:
        if self._port:
            self._port.close()
            self._port = None

    def ports(self) -> list[dict[str, str]]:
        lasting = {str(name.resolve()): str(name) for name in BY_ID.glob("*")}
        return [
            {"port": lasting.get(port.device, port.device), "description": port.description}
            for port in sorted(comports())
        ]

    async def _opened(self, plc: Plc) -> _Tapped:
        if self._settings != (plc.baud, plc.parity):
            self.close()
        if self._port is None:
            self._port, self._settings = await _Tapped.open(plc), (plc.baud, plc.parity)
        self._port.sent = self._port.heard = b""
        return self._port


class ModbusProbe(_Probe):
    _plc: Plc | None = None
    _master: Master

    async def read(self, plc: Plc, request: Request) -> Heard:
        assert request.values is None
        port = await self._opened(plc)
        if self._plc:
            await asyncio.sleep(until_s(self._master.free_ns))
        if plc != self._plc:
            self._plc, self._master = plc, Master(plc)
        if not port.sent_ns:
            self._master.opened(time.monotonic_ns())
            await asyncio.sleep(until_s(self._master.free_ns))
        outcome = await exchange(self._master, port, request)
        if isinstance(outcome, Reply):
            heard = Heard(outcome.words, took_ns=port.heard_ns - port.sent_ns)
        else:
            why = outcome.why
            by_gateway = why.endswith(tuple(REFUSALS[code] for code in GATEWAY_REFUSALS))
            refused = why.startswith(REFUSED) and not by_gateway
            heard = Heard(None, why, refused=refused, jammed=why == NEVER_QUIET)
        if not plc.serial or heard.jammed:
            return heard
        stray, units = without_replies(port.heard.replace(port.sent, b"", 1))
        others = tuple(unit for unit in units if unit != plc.address)
        return heard._replace(echoed=port.sent in port.heard, stray=len(stray), others=others)


class FrameProbe(_Probe):
    """Any frame that it sent could be taken for an answer, so it only listens for a trigger."""

    async def read(self, plc: Plc, request: Request) -> Heard:
        port, until_ns = await self._opened(plc), time.monotonic_ns() + LISTEN_NS
        while len(port.heard) < GARBLED_BYTES and (wait_s := until_s(until_ns)):
            await port.wait(wait_s)
            at = max(len(port.heard) - FRAME_BYTES, 0)
            port.read()
            for start in range(at, len(port.heard) - FRAME_BYTES + 1):
                number = port.heard[start + 1]
                if port.heard.startswith(frame(TRIGGER_START, number, 0), start):
                    return Heard([number])
        if port.heard:
            return Heard(None, "bytes come, but no trigger frame", stray=len(port.heard))
        return Heard(None, "no trigger frame comes")
