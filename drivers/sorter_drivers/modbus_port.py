"""A serial port or a TCP connection as plain bytes. Whatever goes wrong is an OSError."""

import asyncio
import contextlib
import os
import select
import socket
import struct
import termios
from typing import Self

import serial

from sorter.config.station import Plc
from sorter_drivers.serial_line import open_serial

CONNECT_S = 1
READ_BYTES = 4096


class Port:
    def __init__(self, device: serial.Serial | socket.socket) -> None:
        self._device, self._descriptor = device, device.fileno()
        self._poll = select.poll()
        self._poll.register(self._descriptor, select.POLLIN)
        self._loop, self._woken = asyncio.get_running_loop(), asyncio.Event()
        self._watched = self._waiting = False

    @classmethod
    async def open(cls, plc: Plc) -> Self:
        return cls(open_serial(plc) if plc.serial else await _connect(plc))

    def read(self) -> bytes:
        """What has come so far."""
        if not self._poll.poll(0):
            return b""
        if not (data := os.read(self._descriptor, READ_BYTES)):
            raise OSError("disconnected")
        return data

    def write(self, data: bytes) -> None:
        if os.write(self._descriptor, data) < len(data):
            raise OSError("it has stopped sending")

    async def wait(self, seconds: float) -> None:
        """Until there is something to read, or for that long."""
        if not self._watched:  # it stays so between exchanges: each change costs system calls
            self._loop.add_reader(self._descriptor, self._readable)
        self._watched = self._waiting = True
        self._woken.clear()
        timer = self._loop.call_later(seconds, self._woken.set)
        try:
            await self._woken.wait()
        finally:
            self._waiting = False
            timer.cancel()

    def close(self) -> None:
        self._unwatch()
        if isinstance(self._device, serial.Serial):
            with contextlib.suppress(OSError, termios.error):
                self._device.reset_output_buffer()  # or closing waits for a stuck adapter
        with contextlib.suppress(OSError):
            self._device.close()

    def _readable(self) -> None:
        if not self._poll.poll(0):
            return  # read since the loop looked
        if self._waiting:
            self._woken.set()
        else:
            self._unwatch()  # or bytes that nobody reads yet would keep the loop spinning

    def _unwatch(self) -> None:
        self._loop.remove_reader(self._descriptor)
        self._watched = False


async def _connect(plc: Plc) -> socket.socket:
    loop, failure = asyncio.get_running_loop(), OSError("no address")
    places = await loop.getaddrinfo(plc.host, plc.tcp_port, type=socket.SOCK_STREAM)
    for family, kind, protocol, _, place in places:
        with contextlib.ExitStack() as unless_connected:
            try:
                device = unless_connected.enter_context(socket.socket(family, kind, protocol))
                device.setblocking(False)
                device.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                # Closing drops what is unsent, or a test pulse could arrive once a cable is back.
                device.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                async with asyncio.timeout(CONNECT_S):
                    await loop.sock_connect(device, place)
            except TimeoutError:
                failure = OSError("nothing answers there")
            except OSError as error:
                failure = error
            else:
                unless_connected.pop_all()
                return device
    raise failure
