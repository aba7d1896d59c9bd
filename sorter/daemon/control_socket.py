"""The local control socket: one JSON request on a line, one JSON reply on a line."""

import asyncio
import contextlib
import functools
import json
import pwd
import socket
import struct
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

import msgspec

from sorter.core.errors import BadInputError
from sorter.daemon.stream import Stream
from sorter.records.entries import Numbered
from sorter.records.lots import plain

MAX_REQUEST_BYTES = 1 << 16
MAX_UNREAD_BYTES = 1 << 20
MAX_CLIENTS = 32
PAUSE_S = 0.01  # between one client's requests, so that none can crowd out the link

_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


class Request(msgspec.Struct, forbid_unknown_fields=True):
    command: str
    by: str = ""  # the person, where several share a user


class _Command(msgspec.Struct):
    command: str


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
        self, handlers: Handlers, status: Callable[[], dict[str, Any]], stream: Stream
    ) -> None:
        self._handlers, self._status, self._stream = handlers, status, stream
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
        def forward(entry: Numbered) -> None:
            _write(writer, entry)

        peer = socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size
        _, uid, _ = _CREDENTIALS.unpack(writer.get_extra_info("socket").getsockopt(*peer))
        self._clients.add(writer)
        try:
            if len(self._clients) > MAX_CLIENTS:
                _write(writer, {"error": f"more than {MAX_CLIENTS} clients"})
                return
            while line := await reader.readline():
                _write(writer, await self._answer(line, uid, forward))
                await asyncio.sleep(PAUSE_S)
        except ValueError:
            _write(writer, {"error": f"a request is limited to {MAX_REQUEST_BYTES} bytes"})
        except (ConnectionError, asyncio.CancelledError):
            pass
        finally:
            self._stream.listeners.discard(forward)
            self._clients.discard(writer)
            writer.close()

    async def _answer(
        self, line: bytes, uid: int, forward: Callable[[Numbered], None]
    ) -> dict[str, Any]:
        try:
            command = msgspec.json.decode(line, type=_Command).command
            if command == "subscribe":
                self._stream.listeners.add(forward)
                return {"subscribed": True}
            if command not in self._handlers:
                return {"error": f"command must be one of {', '.join(self._handlers)}, subscribe"}
            kind, handler = self._handlers[command]
            request = msgspec.json.decode(line, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return {"error": f'expected {{"command": NAME}} with that command\'s keys: {error}'}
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
    return listener


def _write(writer: asyncio.StreamWriter, message: object) -> None:
    """A client that stops reading is cut off: it must cost neither time nor memory."""
    if writer.transport.get_write_buffer_size() > MAX_UNREAD_BYTES:
        writer.transport.abort()
    elif not writer.is_closing():
        writer.write(msgspec.json.encode(message) + b"\n")


def ask(path: Path, command: str, timeout_s: float = 5.0, **given: Any) -> dict[str, Any]:
    """A blocking client, for one request."""
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(timeout_s)
        client.connect(str(path))
        client.sendall(json.dumps({"command": command, **given}).encode() + b"\n")
        with client.makefile("rb") as replies:
            line = replies.readline()
    if not line:
        raise ConnectionResetError("the daemon closed its control socket")
    return dict(json.loads(line))
