"""Passes on what a device sees, and asks it only so often, however many are looking."""

import asyncio
import contextlib
import time
from collections.abc import Iterable
from typing import Any

from msgspec.structs import asdict

from sorter.core.errors import BadInputError
from sorter.core.units import MS, SECOND
from sorter.daemon.control_socket import Request
from sorter.daemon.supervision import Worker
from sorter.devices.device import DeviceSpec
from sorter.devices.sight import Look, Sight

EVERY_NS = 300 * MS
ANSWER_WITHIN_S = 0.8
LIVE_NS = SECOND  # beyond two of its periods


class Looking(Request, kw_only=True):
    device: str


class Sights:
    def __init__(self, specs: Iterable[DeviceSpec], workers: dict[str, Worker]) -> None:
        self._specs, self._workers = {spec.name: spec for spec in specs}, workers
        self._asked: dict[str, tuple[int, asyncio.Future[Sight]]] = {}

    def received(self, device: str, sight: Sight) -> None:
        if device in self._asked and not (answer := self._asked[device][1]).done():
            answer.set_result(sight)

    def forget(self, device: str) -> None:
        self._asked.pop(device, None)

    async def look(self, device: str, up: bool) -> dict[str, Any]:
        """Only a `state` of `live` or `last` comes with a reading."""
        if (spec := self._specs.get(device)) is None:
            raise BadInputError(f"there is no device {device!r}; one of {', '.join(self._specs)}")
        if not up:
            return {"state": "down"}
        now = time.monotonic_ns()
        asked_ns, answer = self._asked.get(device, (0, None))
        # A hung process is asked once, or it would wake to a pile of requests.
        if answer is None or (answer.done() and now - asked_ns > EVERY_NS):
            asked_ns, answer = self._asked[device] = now, asyncio.Future[Sight]()
            self._workers[device].send(Look())
        with contextlib.suppress(TimeoutError):
            left_s = ANSWER_WITHIN_S - (now - asked_ns) / SECOND
            return _told(spec, await asyncio.wait_for(asyncio.shield(answer), left_s))
        return {"state": "silent"}


def _told(spec: DeviceSpec, sight: Sight) -> dict[str, Any]:
    if sight.taken_ns is None or not (sight.jpeg or sight.values):
        return {"state": "waiting" if sight.taken_ns is None else "unreadable"}
    seen, age_ns = asdict(sight), time.monotonic_ns() - sight.taken_ns
    del seen["taken_ns"], seen["by_file"]
    live = not (spec.triggered or sight.by_file) and age_ns < LIVE_NS + 2 * spec.period_ns
    return {"state": "live" if live else "last", "age_s": round(age_ns / SECOND, 2), **seen}
