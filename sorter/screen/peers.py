"""Whether a request comes from this PC, and from which account."""

import socket
import sys
from ipaddress import ip_address
from pathlib import Path

from starlette.requests import HTTPConnection

FORWARDING = "forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_local(connection: HTTPConnection) -> bool:
    """What a proxy on this PC passes on is not."""
    direct = not any(name in connection.headers for name in FORWARDING)
    ends = connection.client.host if connection.client else "", connection.url.hostname or ""
    return direct and all(map(is_loopback, ends))


def account_of(connection: HTTPConnection) -> int | None:
    """The user that owns the other end of a local connection."""
    client, server = connection.scope["client"], connection.scope["server"]
    ends = [_in_table(*client), _in_table(*server), "01"]  # established: a closed one shows root
    with Path("/proc/net/tcp6" if ":" in client[0] else "/proc/net/tcp").open() as table:
        rows = (row.split() for row in table if ends[0] in row)
        return next((int(row[7]) for row in rows if row[1:4] == ends and row[9] != "0"), None)


def _in_table(host: str, port: int) -> str:
    packed = socket.inet_pton(socket.AF_INET6 if ":" in host else socket.AF_INET, host)
    words = (int.from_bytes(packed[at : at + 4], sys.byteorder) for at in range(0, len(packed), 4))
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"
