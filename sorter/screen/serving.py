"""Opens the screen's port, if it is safe to, and serves until a signal."""

import os
import socket
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uvicorn

from sorter.config.station import StationFile
from sorter.core.errors import BadInputError, mistake
from sorter.daemon.systemd import Notifier
from sorter.screen.app import make_app
from sorter.screen.connection import MAX_CONNECTIONS, Connection, prepare
from sorter.screen.peers import is_loopback
from sorter.screen.place import Place

NICE = 5  # below the devices and inference, whose deadlines are real
MAX_MESSAGE_BYTES = 4096  # from a page
STOP_WITHIN_S = 2
FEED_EVERY_TICKS = 20  # of a tenth of a second


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, address: str) -> None:
        super().__init__(config)
        self._notifier, self._address = Notifier(), address

    async def on_tick(self, counter: int) -> bool:
        """Not `callback_notify`, which would fall silent when the clock is put back."""
        if counter % FEED_EVERY_TICKS == 0:
            self._notifier.send(READY=1, WATCHDOG=1, STATUS=self._address)
        return await super().on_tick(counter)


def serve(place: Place, host: str, port: int, say: Callable[[str], None]) -> None:
    """`say` is given the address."""
    path, station, state, own = place.path, place.station, place.state, socket.gethostname()
    if not (place.access.users or is_loopback(host)):
        remedy = f"sorter user add NAME --right engineer --state {state}"
        allowed = f"an address beyond this PC needs a password first: {remedy}"
        raise BadInputError(mistake("screen", "host", host, allowed))
    names = [*station.screen.names, *([] if is_loopback(host) else [host, own, f"{own}.local"])]
    config = uvicorn.Config(
        make_app(place, names),
        http=Connection,
        ws="websockets-sansio",
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_level="error",
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=STOP_WITHIN_S,
        **(tls := tls_files(path, station)),
    )
    with _listener(host, port) as listener:
        shown = own if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        os.nice(max(NICE - os.nice(0), 0))
        say(address := f"http{'s' * bool(tls)}://{shown}:{listener.getsockname()[1]}/")
        _Server(config, address).run([listener])


def _listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise BadInputError(f"screen: cannot listen on {host} port {port}: {error}") from None
    prepare(listener)
    return listener


def tls_files(path: Path, station: StationFile) -> dict[str, Any]:
    certificate, key = station.screen.certificate, station.screen.key
    if not certificate:
        if key:
            raise BadInputError(mistake(path, "screen.key", key, "needs screen.certificate"))
        return {}
    files = path.parent / certificate, path.parent / (key or certificate)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*files, password="")
    except OSError as error:
        allowed = f"must be a PEM certificate, with its key unencrypted: {error}"
        raise BadInputError(mistake(path, "screen.certificate", certificate, allowed)) from None
    return {"ssl_certfile": files[0], "ssl_keyfile": files[1]}
