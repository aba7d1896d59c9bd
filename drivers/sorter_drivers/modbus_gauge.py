"""A process input in a Modbus holding or input register, over TCP or RTU."""

import asyncio
import os
import re
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta
from pymodbus.client.mixin import ModbusClientMixin

from sorter.commissioning.probe import cause_of
from sorter.config.station import Plc
from sorter.devices.device import Options
from sorter.devices.gauge import Gauge, Sample
from sorter.plc.requests import Area, Failure, Reply, Request
from sorter_drivers.modbus_link import exchange, until_s
from sorter_drivers.modbus_master import Master
from sorter_drivers.modbus_port import Port

Text = Annotated[str, Meta(pattern="^[^\0]+$", max_length=253)]

_PLC_WORDS = re.compile(r" and in RUN|; check that the right program is loaded|(?<=raise )plc\.")
_buses: dict[object, threading.Lock] = {}


class RegisterOptions(Options, frozen=True):
    register: Annotated[int, Meta(ge=0, le=65535)]
    table: Literal["holding", "input"] = "holding"
    type: Literal["int16", "uint16", "int32", "uint32", "float32"] = "uint16"
    word_order: Literal["big", "little"] = "big"
    host: Text | None = None
    tcp_port: Annotated[int, Meta(ge=1, le=65535)] = 502
    port: Text | None = None
    baud: Literal[1200, 2400, 4800, 9600, 19200, 38400, 57600, 115200] = 9600
    parity: Literal["none", "even", "odd"] = "none"
    address: Annotated[int, Meta(ge=0, le=255)] = 1
    timeout_ms: Annotated[int, Meta(ge=10, le=2000)] = 1000


class RegisterGauge(Gauge):
    """The link is open only for each read, so that several inputs can take turns on it."""

    takes = RegisterOptions

    def __init__(self, options: RegisterOptions, folder: Path) -> None:
        super().__init__(options, folder)
        if (options.host is None) == (options.port is None):
            raise ValueError("needs either `host`, for TCP, or `port`, for RTU")
        self._type = ModbusClientMixin.DATATYPE[options.type.upper()]
        area = Area.INPUT_REGISTERS if options.table == "input" else Area.HOLDING_REGISTERS
        self._request = Request(options.register, self._type.value[1], area=area)
        if options.register + self._request.size > 1 << 16:
            raise ValueError(f"a {options.type} also takes the next register")
        keys = "host", "tcp_port", "port", "baud", "parity", "address", "timeout_ms"
        self._link = Plc.model_construct(
            link="modbus-rtu" if options.port else "modbus-tcp",
            cpu="other",
            **{key: getattr(options, key) for key in keys},
        )

    def read(self) -> Sample:
        link = self._link
        bus = os.path.realpath(link.port) if link.port else (link.host, link.tcp_port)
        with _buses.setdefault(bus, threading.Lock()):
            outcome = asyncio.run(self._ask())
        if isinstance(outcome, Failure):
            raise OSError(_PLC_WORDS.sub("", outcome.why).replace("PLC", "instrument"))
        order = self.options.word_order
        value = ModbusClientMixin.convert_from_registers(outcome.words, self._type, order)
        assert isinstance(value, int | float)
        return Sample(value)

    async def _ask(self) -> Reply | Failure:
        link, master = self._link, Master(self._link)
        try:
            with closing(await Port.open(link)) as port:
                master.opened(time.monotonic_ns())
                await asyncio.sleep(until_s(master.free_ns))
                outcome = await exchange(master, port, self._request)
                if link.serial and isinstance(outcome, Failure):
                    # An RTU reply does not name its register, so a late one must pass unheard.
                    await asyncio.sleep(link.timeout_ms / 1000)
                return outcome
        except OSError as error:
            return master.lost(time.monotonic_ns(), cause_of(error))
