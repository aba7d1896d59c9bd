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


class ControlGoneError(Exception):
    """The control process has ended."""


class WorkerEnd:
    """The channel is the worker's standard input. Its first message is the worker's set-up."""

    def __init__(self) -> None:
        self._socket = socket.socket(fileno=0)
        self._poller = select.poll()
        self._poller.register(self._socket, select.POLLIN)
        self._buffer = bytearray(MAX_MESSAGE_BYTES)
        self._alive_at = 0.0

    def receive(self, decoder: msgspec.msgpack.Decoder[T], timeout_s: float | None) -> T | None:
        if not self._poller.poll(None if timeout_s is None else max(timeout_s, 0) * 1000):
            return None
        message = self._next()
        if message[:1] != PIECE:
            return decoder.decode(message)
        whole = bytearray()
        while len(message) > 1:
            whole += message[1:]
            message = self._next()
        return decoder.decode(whole)

    def _next(self) -> memoryview:
        try:
            size = self._socket.recv_into(self._buffer)
        except ConnectionResetError:
            # It died with messages unread. Its own last ones are still to be had.
            size = self._socket.recv_into(self._buffer)
        if not size:
            raise ControlGoneError
        return memoryview(self._buffer)[:size]

    def send(self, message: object) -> None:
        try:
            self._socket.send(msgspec.msgpack.encode(message))
        except ConnectionError:
            raise ControlGoneError from None

    def ready(self, message: Ready) -> None:
        gc.freeze()  # so that no collection ever walks the libraries' objects
        self.send(message)

    def alive(self) -> None:
        if (now := time.monotonic()) >= self._alive_at:
            self._alive_at = now + ALIVE_EVERY_S
            self.send(Alive())

    def fail(self, error: BaseException) -> NoReturn:
        with contextlib.suppress(ControlGoneError):
            worded = hasattr(error, "remedy")
            self.send(Failed((str(error) if worded else f"{type(error).__name__}: {error}")[:1000]))
        sys.stderr.flush()
        os._exit(1)  # a driver's threads may never end


def work(setup_type: type[T], serve: Callable[[WorkerEnd, T], Any]) -> None:
    end = WorkerEnd()
    try:
        setup = end.receive(msgspec.msgpack.Decoder(setup_type), None)
        assert setup is not None
        serve(end, setup)
    except Exception as error:
        end.fail(error)
