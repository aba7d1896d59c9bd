"""A worker process's end of its channel to the control process."""

import contextlib
import gc
import os
import select
import socket
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import msgspec

from sorter.core.messages import ALIVE_EVERY_S, MAX_MESSAGE_BYTES, PIECE, Alive, Failed, Ready

T = TypeVar("T")
QUIET_S = 0.8 * ALIVE_EVERY_S  # a little less, so that no turn of a loop just misses it


class ControlGoneError(Exception):
    """The control process has ended."""


class WorkerEnd:
    def __init__(self, channel: socket.socket) -> None:
        self._socket = channel
        self._poller = select.poll()
        self._poller.register(self._socket, select.POLLIN)
        self._buffer = bytearray(MAX_MESSAGE_BYTES)
        self._alive_at = 0.0

    def receive(self, decoder: msgspec.msgpack.Decoder[T], timeout_s: float | None) -> T | None:
        if not self._poller.poll(None if timeout_s is None else max(timeout_s, 0) * 1000):
            return None
        message = self.next(self._buffer)
        if message[:1] != PIECE:
            return decoder.decode(message)
        whole = bytearray()
        while len(message) > 1:
            whole += message[1:]
            message = self.next(self._buffer)
        return decoder.decode(whole)

    def next(self, buffer: bytearray, flags: int = 0) -> memoryview:
        """A message or a piece of one, as it came. Several threads may wait here at once."""
        try:
            size = self._socket.recv_into(buffer, 0, flags)
        except ConnectionResetError:
            # It died with messages unread. Its own last ones are still to be had.
            size = self._socket.recv_into(buffer, 0, flags)
        if not size:
            raise ControlGoneError
        return memoryview(buffer)[:size]

    def waiting(self, buffer: bytearray) -> memoryview | None:
        try:
            return self.next(buffer, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return None

    def send(self, message: object) -> None:
        try:
            self._socket.send(msgspec.msgpack.encode(message))
        except ConnectionError:
            raise ControlGoneError from None
        self._alive_at = time.monotonic() + QUIET_S

    def ready(self, message: Ready) -> None:
        gc.freeze()  # so that no collection ever walks the libraries' objects
        self.send(message)

    def alive(self) -> None:
        """Any other message says as much."""
        if time.monotonic() >= self._alive_at:
            self.send(Alive())

    def fail(self, error: BaseException) -> NoReturn:
        with contextlib.suppress(ControlGoneError):
            worded = hasattr(error, "remedy")
            self.send(Failed((str(error) if worded else f"{type(error).__name__}: {error}")[:1000]))
        sys.stderr.flush()
        os._exit(1)  # a driver's threads may never end


def work(setup_type: type[T], serve: Callable[[WorkerEnd, T], Any]) -> None:
    """The channel is the worker's standard input. Its first message is the worker's set-up."""
    end = WorkerEnd(socket.socket(fileno=0))
    try:
        setup = end.receive(msgspec.msgpack.Decoder(setup_type), None)
        assert setup is not None
        serve(end, setup)
    except Exception as error:
        end.fail(error)
