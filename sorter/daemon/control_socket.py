"""The local control socket: one JSON request on a line, one JSON reply on a line."""

import asyncio
import contextlib
import json
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

import msgspec

from sorter.core.errors import BadInputError
from sorter.daemon.stream import Stream
from sorter.records.journal import Numbered

MAX_REQUEST_BYTES = 1 << 16
MAX_UNREAD_BYTES = 1 << 20
MAX_CLIENTS = 32
PAUSE_S = 0.01  # between one client's requests, so that none can crowd out the link

Handler = Callable[[], Awaitable[dict[str, Any]]]


class Request(msgspec.Struct, forbid_unknown_fields=True):
    command: str


class ControlSocket:
    def __init__(self, handlers: dict[str, Handler], stream: Stream) -> None:
        self._handlers, self._stream = handlers, stream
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

        self._clients.add(writer)
        try:
            if len(self._clients) > MAX_CLIENTS:
                _write(writer, {"error": f"more than {MAX_CLIENTS} clients"})
                return
            while line := await reader.readline():
                _write(writer, await self._answer(line, forward))
                await asyncio.sleep(PAUSE_S)
        except ValueError:
            _write(writer, {"error": f"a request is limited to {MAX_REQUEST_BYTES} bytes"})
        except (ConnectionError, asyncio.CancelledError):
            pass
        finally:
            self._stream.listeners.discard(forward)
            self._clients.discard(writer)
            writer.close()

    async def _answer(self, line: bytes, forward: Callable[[Numbered], None]) -> dict[str, Any]:
        try:
            command = msgspec.json.decode(line, type=Request).command
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return {"error": f'expected {{"command": NAME}}: {error}'}
        if command == "subscribe":
            self._stream.listeners.add(forward)
            return {"subscribed": True}
        if command not in self._handlers:
            return {"error": f"command must be one of {', '.join([*self._handlers, 'subscribe'])}"}
        try:
            return await self._handlers[command]()
        except (BadInputError, OSError) as error:
            return {"error": str(error)}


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


def ask(path: Path, command: str, timeout_s: float = 5.0) -> dict[str, Any]:
    """A blocking client, for one request."""
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(timeout_s)
        client.connect(str(path))
        client.sendall(msgspec.json.encode(Request(command)) + b"\n")
        with client.makefile("rb") as replies:
            line = replies.readline()
    if not line:
        raise ConnectionResetError("the daemon closed its control socket")
    return dict(json.loads(line))
