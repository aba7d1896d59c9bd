"""Shares the screen's connections out, so that the network can never shut this PC's panel out."""

import asyncio
import socket
from collections.abc import Iterable
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 256
MAX_FROM_ELSEWHERE, MAX_FROM_ONE_ADDRESS = 192, 48
# One whose cable is pulled says no goodbye. These end it after a minute, idle or sending.
PROBING = {socket.TCP_KEEPIDLE: 30, socket.TCP_KEEPINTVL: 10, socket.TCP_USER_TIMEOUT: 60_000}


class Connection(H11Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        every: Iterable[Any] = self.connections  # WebSockets too
        ends = ((each.client, each.server) for each in every)
        others = [far[0] for far, near in ends if far and near and far[0] != near[0]]
        if self.client and self.client[0] in others:
            own = others.count(self.client[0])
            if own > MAX_FROM_ONE_ADDRESS or len(others) > MAX_FROM_ELSEWHERE:
                self.connections.discard(self)  # now, or a burst would count against the panel
                transport.abort()


def prepare(listener: socket.socket) -> None:
    """Each connection inherits these."""
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in {socket.TCP_NODELAY: 1, **PROBING}.items():
        listener.setsockopt(socket.IPPROTO_TCP, option, value)
