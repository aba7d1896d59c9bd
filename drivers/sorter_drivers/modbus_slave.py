"""The simulated PLC's Modbus port: RTU on a pseudo-terminal, or TCP on loopback."""

import contextlib
import os
import select
import socket
import tempfile
import threading
import time
import tty
from pathlib import Path
from typing import Any

from sorter.core.units import SECOND
from sorter_drivers.modbus_responder import ECHO, UNPLUGGED, Answer, Responder, Trouble
from sorter_drivers.uart import Uart, admit_parity

IDLE_S = 0.02
LOOPBACK = "127.0.0.1"


class _Slave:
    """pymodbus frames the bytes; its own servers would hide when a request came."""

    settings: dict[str, Any]  # for the `plc` table of a station file that leads here

    def __init__(self, serial: bool, address: int, answer: Answer, trouble: Trouble) -> None:
        self._serial, self._address = serial, address
        self._answer, self._trouble = answer, trouble

    def _unplugged(self) -> bool:
        return self._trouble(time.monotonic_ns()) == UNPLUGGED

    def _heard(self, data: bytes) -> bytes:
        return data

    def _stay_unplugged(self, stop: threading.Event) -> None:
        while not stop.wait(IDLE_S) and self._unplugged():
            pass

    def _converse(self, descriptor: int, stop: threading.Event) -> bool:
        """Until stopped, hung up on or unplugged. True for the last."""
        responder, pending = Responder(self._serial, self._address), b""
        while not stop.is_set():
            ready = select.select([descriptor], [], [], IDLE_S)[0]
            received_ns = time.monotonic_ns()
            if (fault := self._trouble(received_ns)) == UNPLUGGED:
                return True
            if not ready:
                pending = b"" if self._serial else pending  # silence ends an RTU frame
                continue
            if not (data := os.read(descriptor, 1024)):
                break
            if (heard := self._heard(data)) != data and fault == ECHO:
                os.write(descriptor, data)  # the adapter's doing, whatever the PLC makes of it
                continue
            pending += heard
            while used := responder.frame_length(pending):
                frame, pending = pending[:used], pending[used:]
                for due_ns, piece in responder.respond(frame, received_ns, fault, self._answer):
                    if stop.wait((due_ns - time.monotonic_ns()) / SECOND):
                        return False
                    os.write(descriptor, piece)
        return False


class RtuSlave(_Slave):
    """With no `uart`, it understands any baud rate."""

    def __init__(
        self, address: int, answer: Answer, trouble: Trouble, uart: tuple[int, str] | None = None
    ) -> None:
        super().__init__(True, address, answer, trouble)
        self._uart = Uart(*uart) if uart else None
        self._folder = tempfile.TemporaryDirectory(prefix="sorter-adapter-")
        self._name = Path(self._folder.name, "port")  # as in /dev/serial/by-id
        self._ends: tuple[int, ...] = ()
        self._plug_in()
        self.settings = {"port": str(self._name), "parity": uart[1] if uart else "none"}

    def serve(self, stop: threading.Event) -> None:
        while self._converse(self._ends[0], stop):
            self._unplug()
            self._stay_unplugged(stop)
            self._plug_in()

    def close(self) -> None:
        self._unplug()
        self._folder.cleanup()

    def _heard(self, data: bytes) -> bytes:
        if not self._uart:
            return data
        admit_parity(self._ends[1])
        return self._uart.hears(data, Uart.of(self._ends[1]))

    def _plug_in(self) -> None:
        # The far end is held open too, or each reopening by the master would be a hang-up.
        _, far = self._ends = os.openpty()
        tty.setraw(far)
        if self._uart:
            admit_parity(far)
        self._name.symlink_to(os.ttyname(far))

    def _unplug(self) -> None:
        self._name.unlink(missing_ok=True)  # first: the pty's number may go to someone else
        for end in self._ends:
            os.close(end)
        self._ends = ()


class TcpSlave(_Slave):
    def __init__(self, address: int, answer: Answer, trouble: Trouble) -> None:
        super().__init__(False, address, answer, trouble)
        self._listener = _bound(0)
        self._listener.listen()
        self.settings = {"host": LOOPBACK, "tcp_port": self._listener.getsockname()[1]}

    def serve(self, stop: threading.Event) -> None:
        while not stop.is_set():
            if self._unplugged() or self._serve_caller(stop):
                self._listener.close()
                self._listener = _bound(self.settings["tcp_port"])  # refuses, but keeps the port
                self._stay_unplugged(stop)
                self._listener.listen()

    def close(self) -> None:
        self._listener.close()

    def _serve_caller(self, stop: threading.Event) -> bool:
        """True if it ended by being unplugged."""
        if select.select([self._listener], [], [], IDLE_S)[0]:
            with contextlib.suppress(ConnectionError), self._listener.accept()[0] as master:
                master.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return self._converse(master.fileno(), stop)
        return False


def _bound(port: int) -> socket.socket:
    bound = socket.socket()
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    bound.bind((LOOPBACK, port))
    return bound
