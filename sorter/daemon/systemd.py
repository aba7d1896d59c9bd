"""Tells systemd when a line is ready, how it is doing, and that it has not hung."""

import os
import socket
import time

from sorter.core.health import Health
from sorter.core.modes import Mode

FEED_EVERY_S = 0.5
LINK_HUNG_AFTER_S = 60.0  # one attempt can last as long as a dead name server's timeouts
MOST_STATUS = 300


class Notifier:
    """Says nothing unless systemd listens. Make it before any child, which must not inherit it."""

    def __init__(self) -> None:
        self._address = os.environ.pop("NOTIFY_SOCKET", "")
        self.watchdog_us = int(os.environ.pop("WATCHDOG_USEC", 0))
        os.environ.pop("WATCHDOG_PID", None)
        if self._address.startswith("@"):
            self._address = "\0" + self._address[1:]

    def send(self, **fields: object) -> bool:
        """Never waits. False if it was not taken."""
        if not self._address:
            return True
        # A line break would begin another field.
        lines = (f"{name}={' '.join(str(value).split())}" for name, value in fields.items())
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as channel:
                channel.sendto("\n".join(lines).encode(errors="replace"), self._address)
        except OSError:
            return False
        return True


class Progress:
    def __init__(self, notifier: Notifier) -> None:
        self._notifier = notifier
        self._told: dict[str, object] = {}
        self._attempts: int | None = None
        self._tried_s = self._fed_s = time.monotonic()

    def ticked(self, health: Health, attempts: int | None) -> None:
        """The core has handled a tick. `attempts` are the link's, while there is one."""
        now_s, situation = time.monotonic(), health.situation
        if attempts is None or attempts != self._attempts:
            self._attempts, self._tried_s = attempts, now_s
        hung = now_s - self._tried_s > LINK_HUNG_AFTER_S
        state: dict[str, object] = {"STATUS": "the link has hung" if hung else _status(health)}
        if situation.shutting_down:
            state["STOPPING"] = 1
        elif situation.linked and situation.warm:
            state["READY"] = 1
        news = {name: value for name, value in state.items() if self._told.get(name) != value}
        if not hung and now_s - self._fed_s >= FEED_EVERY_S:
            self._fed_s, news["WATCHDOG"] = now_s, 1
            if "READY" not in self._told and not situation.shutting_down:
                # Waiting for a PLC or a device is no hang, however long it takes.
                news["EXTEND_TIMEOUT_USEC"] = self._notifier.watchdog_us or 60_000_000
        if news and self._notifier.send(**news):
            self._told |= state


def _status(health: Health) -> str:
    parts: list[str] = [health.mode]
    if health.mode in (Mode.STARTING, Mode.WARMING_UP):
        awaited = ["the PLC"] * (not health.situation.linked) + sorted(health.down)
        parts.append(f"waiting for {', '.join(awaited)}")
    parts += [f"{alarm} {subject}".strip() for alarm, subject in health.alarms]
    return "; ".join(parts)[:MOST_STATUS]
