"""The simulated PLC's Modbus port: RTU on a pseudo-terminal, or TCP on loopback."""

import contextlib
import os
import select
import socket
import threading
import time
import tty
from collections.abc import Callable
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.exceptions import ModbusException
from pymodbus.framer.base import FramerBase, FramerRTU, FramerSocket
from pymodbus.pdu import ModbusPdu

READ, WRITE = 3, 16
IDLE_S = 0.05

# (received, address, count, values to write) -> (registers or None if refused, when to reply)
Answer = Callable[[int, int, int, list[int] | None], tuple[list[int] | None, int] | None]


class _Slave:
    """pymodbus frames the bytes; its own servers would hide when a request came."""

    settings: dict[str, Any]  # for the `plc` table of a station file that leads here

    def __init__(self, framer: FramerBase, address: int, answer: Answer) -> None:
        self._framer, self._address, self._answer = framer, address, answer

    def _converse(self, descriptor: int, stop: threading.Event) -> None:
        pending = b""
        while not stop.is_set():
            if not select.select([descriptor], [], [], IDLE_S)[0]:
                pending = b""  # silence ends a frame
                continue
            received_ns = time.monotonic_ns()
            if not (data := os.read(descriptor, 1024)):
                return
            pending += data
            try:
                used, request = self._framer.handleFrame(pending, self._address, 0)
            except ModbusException:
                used, request = len(pending), None
            pending = pending[used:]
            if request and (reply := self._reply(request, received_ns)):
                os.write(descriptor, reply)

    def _reply(self, request: ModbusPdu, received_ns: int) -> bytes | None:
        if request.function_code not in (READ, WRITE):
            return self._framer.buildFrame(request.respondExp(ExcCodes.ILLEGAL_FUNCTION))
        values = list(request.registers) if request.function_code == WRITE else None
        if (answer := self._answer(received_ns, request.address, request.count, values)) is None:
            return None
        registers, due_ns = answer
        if registers is None:
            frame = self._framer.buildFrame(request.respondExp(ExcCodes.ILLEGAL_ADDRESS))
        else:
            request.is_request, request.registers = False, registers
            frame = self._framer.buildFrame(request)
        time.sleep(max(due_ns - time.monotonic_ns(), 0) / 1e9)
        return frame


class RtuSlave(_Slave):
    def __init__(self, address: int, answer: Answer) -> None:
        super().__init__(FramerRTU(True, None), address, answer)
        # The far end is held open too, or each reopening by the master would be a hang-up.
        self._near, self._far = os.openpty()
        tty.setraw(self._far)
        self.settings = {"port": os.ttyname(self._far), "parity": "none"}

    def serve(self, stop: threading.Event) -> None:
        self._converse(self._near, stop)

    def close(self) -> None:
        os.close(self._near)
        os.close(self._far)


class TcpSlave(_Slave):
    def __init__(self, address: int, answer: Answer) -> None:
        super().__init__(FramerSocket(True, None), address, answer)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.settings = {"host": "127.0.0.1", "tcp_port": self._listener.getsockname()[1]}

    def serve(self, stop: threading.Event) -> None:
        while not stop.is_set():
            if select.select([self._listener], [], [], IDLE_S)[0]:
                with self._listener.accept()[0] as master, contextlib.suppress(ConnectionError):
                    master.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._converse(master.fileno(), stop)

    def close(self) -> None:
        self._listener.close()
