"""Keeps a second daemon off a PLC, whatever its user, its station file or its state folder.

A claim is a name among the kernel's abstract sockets: every user sees it, and it ends with its
process. A longer name beside it says who holds it.
"""

import contextlib
import errno
import hashlib
import os
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from sorter.config.station import Plc, StationFile
from sorter.core.errors import BadInputError
from sorter.daemon.control_socket import user_name

FOLLOW_EVERY_S = 0.25
TRIES = 4  # time for a holder to see that its adapter has gone
MAX_NAME_BYTES = 107


class TakenError(BadInputError):
    status = 3  # the unit is not restarted on it


def require_unclaimed(station: StationFile) -> None:
    if not station.bench and (who := _holder(_keys(station.plc))):
        raise BadInputError(_refusal(station.plc, who))


@contextlib.contextmanager
def claiming(station: StationFile) -> Iterator[None]:
    if station.bench:
        yield
        return
    claim, stop = _Claim(station), threading.Event()
    with contextlib.closing(claim):
        claim.take()
        follower = threading.Thread(target=claim.follow, args=[stop], daemon=True)
        follower.start()
        try:
            yield
        finally:
            stop.set()
            follower.join(1)


class _Claim:
    def __init__(self, station: StationFile) -> None:
        self._plc = station.plc
        self._who = f"process {os.getpid()} of user {user_name(os.getuid())}, line {station.name}"
        self._held: dict[str, contextlib.ExitStack] = {}

    def take(self) -> None:
        for _ in range(TRIES):
            if not (taken := self._hold(_keys(self._plc))):
                return
            time.sleep(FOLLOW_EVERY_S)
        raise TakenError(_refusal(self._plc, _holder(taken)))

    def follow(self, stop: threading.Event) -> None:
        """An adapter that is plugged in again can become another device, and give up its own."""
        while self._plc.serial and not stop.wait(FOLLOW_EVERY_S):
            with contextlib.suppress(OSError):
                self._hold(_keys(self._plc))

    def close(self) -> None:
        self._hold(set())

    def _hold(self, keys: set[str]) -> set[str]:
        """Those and no others. Gives the ones that another has."""
        for key in self._held.keys() - keys:
            self._held.pop(key).close()
        for key in sorted(keys - self._held.keys()):
            try:
                with contextlib.ExitStack() as sockets:
                    for name in key, f"{key} {self._who}":
                        named = sockets.enter_context(socket.socket(socket.AF_UNIX))
                        named.bind(b"\0" + name.encode(errors="replace")[:MAX_NAME_BYTES])
                    self._held[key] = sockets.pop_all()
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
                break  # so that of two that start together, one gets all
        return keys - self._held.keys()


def _keys(plc: Plc) -> set[str]:
    """For the name in the station file, and for what that now leads to."""
    if plc.serial:
        names = {str(Path(plc.port or "").absolute()), os.path.realpath(plc.port or "")}
    else:
        hosts = {str(plc.host).lower()}
        with contextlib.suppress(OSError, UnicodeError):  # the link will say so
            hosts |= {str(found[4][0]) for found in socket.getaddrinfo(plc.host, plc.tcp_port)}
        names = {f"{host} {plc.tcp_port} {plc.address}" for host in hosts}
    return {f"sorter-plc-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}" for name in names}


def _holder(keys: set[str]) -> str:
    table = Path("/proc/net/unix").read_text(encoding="utf-8", errors="replace")
    for row in table.splitlines():
        key, _, who = row.partition(" @")[2].partition(" ")
        if who and key in keys:
            return "".join(filter(str.isprintable, who))
    return ""


def _refusal(plc: Plc, who: str) -> str:
    place = plc.port if plc.serial else f"{plc.host} port {plc.tcp_port} unit {plc.address}"
    return f"{place}: another sorter is running that PLC: {who or 'it does not say who'}"
