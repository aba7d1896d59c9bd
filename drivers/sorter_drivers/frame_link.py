"""A mailbox's plain serial frames, on pyserial; and the simulator's end of them, on a pty."""

import asyncio
import os
import select
import termios
import threading
import time
import tty
from collections.abc import Callable

import serial

from sorter.config.station import Plc
from sorter.core.events import Event
from sorter.plc.mailbox_talk import FrameTalk
from sorter_drivers.serial_line import open_serial
from sorter_drivers.uart import Uart, admit_parity

LOOK_S = 0.001
REOPEN_S = 0.25
STUCK_BYTES = 4  # a frame may still be on its way out, but no more
MOST_BYTES = 65536  # all that a port can hold: bytes left for the next look would seem new


class FrameLink:
    def __init__(self, plc: Plc, talk: FrameTalk) -> None:
        self._plc, self._talk = plc, talk
        self.attempts = 0

    async def run(self, emit: Callable[[Event], None]) -> None:
        plc, talk = self._plc, self._talk
        while True:
            self.attempts += 1
            try:
                with open_serial(plc) as port:
                    while True:
                        self._look(port)
                        for event in talk.mailbox.events():
                            emit(event)
                        await asyncio.sleep(LOOK_S)
            except (OSError, termios.error) as error:
                talk.failed(time.monotonic_ns(), str(error))
            for event in talk.mailbox.events():
                emit(event)
            await asyncio.sleep(REOPEN_S)

    def _look(self, port: serial.Serial) -> None:
        self.attempts += 1
        asked_ns = time.monotonic_ns()
        received = port.read(MOST_BYTES)
        now = time.monotonic_ns()
        frame = self._talk.step(now, received, now - asked_ns)
        # Bytes that a stuck adapter still holds would go out late, so the port is flushed.
        # And pyserial would spin on a full buffer, where os.write fails at once.
        if frame and (
            port.out_waiting > STUCK_BYTES or os.write(port.fileno(), frame) < len(frame)
        ):
            port.reset_output_buffer()
            raise OSError("the port has stopped sending")


class FramePort:
    """`swap(now, received)` gives what the PLC has sent by then. With no `uart`, any baud fits."""

    def __init__(
        self, swap: Callable[[int, bytes], bytes], uart: tuple[int, str] | None = None
    ) -> None:
        self._swap, self._uart = swap, Uart(*uart) if uart else None
        self._near, self._far = os.openpty()
        tty.setraw(self._far)
        if uart:
            admit_parity(self._far)
        self.settings = {"port": os.ttyname(self._far), "parity": uart[1] if uart else "none"}

    def serve(self, stop: threading.Event) -> None:
        while not stop.is_set():
            ready = select.select([self._near], [], [], LOOK_S / 2)[0]
            received = os.read(self._near, MOST_BYTES) if ready else b""
            theirs = Uart.of(self._far)
            ours = self._uart or theirs
            if sent := self._swap(time.monotonic_ns(), ours.hears(received, theirs)):
                if self._uart:
                    admit_parity(self._far)
                os.write(self._near, theirs.hears(sent, ours))

    def close(self) -> None:
        os.close(self._near)
        os.close(self._far)
