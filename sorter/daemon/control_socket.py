"""The local control socket: one JSON request on a line, one JSON reply on a line."""

import asyncio
import contextlib
import functools
import os
import pwd
import socket
import struct
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, Protocol

import msgspec

from sorter.core.errors import BadInputError
from sorter.records.lots import plain

MAX_REQUEST_BYTES = 1 << 16
MAX_UNREAD_BYTES = 1 << 20
MAX_CLIENTS = 32
PAUSE_S = 0.01  # between one client's requests, so that none can crowd out the link

_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


class _Timely(msgspec.Struct, kw_only=True):
    before_ns: int | None = None  # by the monotonic clock: it is refused if it is heard later


class Request(_Timely, forbid_unknown_fields=True):
    command: str
    by: str = ""  # the person, where several share a user


class _Command(msgspec.Struct):
    command: str
    device: Any = None


class Feed(Protocol):
    def add(self, listener: Callable[[object], None], /) -> None: ...

    def discard(self, listener: Callable[[object], None], /) -> None: ...


# By command: its request's type, and what answers it. For None, the answer is the status.
Handlers = dict[str, tuple[type[Request], Callable[[Any], Awaitable[dict[str, Any] | None]]]]


@functools.cache
def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"


def signed(by: str, uid: int) -> str:
    """A name that is given never hides the user that gave it."""
    by = plain("request", "by", by)
    return f"{by} ({user_name(uid)})" if by else user_name(uid)


class ControlSocket:
    def __init__(
        self,
        handlers: Handlers,
        status: Callable[[], dict[str, Any]],
        feeds: dict[str, Feed],
        slots: dict[str, int],
    ) -> None:
        """`feeds` are by the command that joins each, and `slots` are descriptors by device."""
        self._handlers, self._status, self._feeds, self._slots = handlers, status, feeds, slots
        self._clients: set[asyncio.StreamWriter] = set()

    @contextlib.asynccontextmanager
    async def serving(self, path: Path) -> AsyncIterator[None]:
        listener = _bind(path)
        server = await asyncio.start_unix_server(
            self._serve, sock=listener, limit=MAX_REQUEST_BYTES
        )
        try:
            yield
        finally:
            server.close()
            for client in self._clients:
                client.close()
            await asyncio.to_thread(path.unlink, missing_ok=True)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def forward(message: object) -> None:
            _write(writer, message)

        peer = socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size
        _, uid, _ = _CREDENTIALS.unpack(writer.get_extra_info("socket").getsockopt(*peer))
        self._clients.add(writer)
        try:
            if len(self._clients) > MAX_CLIENTS:
                _write(writer, {"error": f"more than {MAX_CLIENTS} clients"})
                return
            while line := await reader.readline():
                answer = await self._answer(line, uid, forward)
                (_lend if isinstance(answer, int) else _write)(writer, answer)
                await asyncio.sleep(PAUSE_S)
        except ValueError:
            _write(writer, {"error": f"a request is limited to {MAX_REQUEST_BYTES} bytes"})
        except (ConnectionError, asyncio.CancelledError):
            pass
        finally:
            for feed in self._feeds.values():
                feed.discard(forward)
            self._clients.discard(writer)
            writer.close()

    async def _answer(
        self, line: bytes, uid: int, forward: Callable[[object], None]
    ) -> dict[str, Any] | int:
        try:
            command, device = msgspec.structs.astuple(msgspec.json.decode(line, type=_Command))
            if command in self._feeds:
                self._feeds[command].add(forward)
                return {"subscribed": True}
            if command == "slots":
                return self._slots.get(str(device), {"error": "there is no such device"})
            if command not in self._handlers:
                known = ", ".join([*self._handlers, "slots", *self._feeds])
                return {"error": f"command must be one of {known}"}
            kind, handler = self._handlers[command]
            request = msgspec.json.decode(line, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return {"error": f'expected {{"command": NAME}} with that command\'s keys: {error}'}
        if request.before_ns is not None and time.monotonic_ns() > request.before_ns:
            return {"error": "the request came too late, so nothing was done"}
        try:
            request.by = signed(request.by, uid)
            return await handler(request) or self._status()
        except (BadInputError, OSError, UnicodeError, msgspec.MsgspecError) as error:
            return {"error": str(error).encode(errors="backslashreplace").decode()}


def _bind(path: Path) -> socket.socket:
    path.unlink(missing_ok=True)  # left by a kill; the state folder's lock says that it is ours
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    path.chmod(0o600)
    listener.listen()  # now, since a client that finds the file would else be refused
    return listener


def _write(writer: asyncio.StreamWriter, message: object) -> None:
    """A client that stops reading is cut off: it must cost neither time nor memory."""
    if writer.transport.get_write_buffer_size() > MAX_UNREAD_BYTES:
        writer.transport.abort()
    elif not writer.is_closing():
        writer.write(msgspec.json.encode(message) + b"\n")


def _lend(writer: asyncio.StreamWriter, descriptor: Any) -> None:
    """Opened anew for reading, so that a borrower's fault cannot spoil an item's picture."""
    try:
        with (
            open(f"/proc/self/fd/{descriptor}", "rb") as lent,  # noqa: PTH123
            socket.socket(fileno=os.dup(writer.get_extra_info("socket").fileno())) as channel,
        ):
            socket.send_fds(channel, [b"{}\n"], [lent.fileno()])
    except OSError:
        writer.transport.abort()
