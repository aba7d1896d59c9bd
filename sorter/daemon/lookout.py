"""Tells watchers of the belt what has changed on it. With none, it costs nothing."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from sorter.core.controller import Controller
from sorter.core.record import ItemRecord, Result
from sorter.core.rules import Verdict
from sorter.core.units import MS, SECOND, HostNs
from sorter.daemon.glimpses import Born, Decided, Ended, Glimpse
from sorter.daemon.log import log
from sorter.records.summary import went

EVERY_S = 0.04
STATUS_EVERY_NS = 250 * MS  # it is the heartbeat too

Watcher = Callable[[object], None]


class Lookout:
    def __init__(
        self, core: Controller, status: Callable[[], dict[str, Any]], clock: Callable[[], HostNs]
    ) -> None:
        self._core, self._status, self._clock = core, status, clock
        self._watchers: set[Watcher] = set()
        self._watched = asyncio.Event()
        self._told: dict[int, Verdict | None] = {}  # of each item in flight
        self._decided: list[Decided] = []
        self._ended: list[Ended] = []
        self._whole, self._status_ns = True, 0

    def add(self, watcher: Watcher) -> None:
        self._watchers.add(watcher)
        self._whole, self._status_ns = True, 0
        self._watched.set()

    def discard(self, watcher: Watcher) -> None:
        self._watchers.discard(watcher)
        if not self._watchers:
            self._watched.clear()
            self._told, self._decided, self._ended = {}, [], []

    def recorded(self, record: ItemRecord) -> None:
        if self._watchers:
            if self._told.pop(record.item, None) is None:  # it came and went between two looks
                self._decided.append(self._worded(record, record.now))
            self._ended.append(Ended(record.item, went(record), record.result, record.reason))

    async def run(self) -> None:
        while await self._watched.wait():
            try:
                glimpse = self.look()
                for watcher in tuple(self._watchers) if glimpse else ():
                    watcher(glimpse)
            except Exception:  # it only reads, so sorting can go on
                log.exception("the belt's watchers are dropped")
                for watcher in tuple(self._watchers):
                    self.discard(watcher)
            await asyncio.sleep(EVERY_S)

    def look(self) -> Glimpse | None:
        core, now, born = self._core, self._clock(), list[Born]()
        told = {} if self._whole else self._told
        for item in core.items:
            number, verdict = item.number, item.verdict
            if number not in told:
                told[number] = None
                if item.length_mm is not None and number in core.tracker.items:
                    place = round(item.lead_mm, 1), round(item.length_mm, 1)
                    born.append(Born(number, item.lane + 1, *place))
            if verdict is not told[number]:
                told[number] = verdict
                so_far = item.record(now, core.line, Result.UNKNOWN, None, None)
                self._decided.append(self._worded(so_far, item.decided_ns or now))
        status = None
        if (host_ns := time.monotonic_ns()) >= self._status_ns:
            status, self._status_ns = self._status(), host_ns + STATUS_EVERY_NS
        if not (status or born or self._decided or self._ended):
            return None
        belt = core.tracker.belt
        speed = belt.speed * (now - belt.sampled_ns < SECOND // 2)  # else the link is down
        travel = round(belt.at_mm + speed * (now - belt.sampled_ns), 1), round(speed * 1e6, 3)
        glimpse = Glimpse(*travel, born, self._decided, self._ended, self._whole, status)
        self._told, self._decided, self._ended, self._whole = told, [], [], False
        return glimpse

    def _worded(self, r: ItemRecord, at_ns: HostNs) -> Decided:
        time_ms = round((time.time_ns() - (self._clock() - at_ns)) / MS, 1)
        slots = {view: (each.device, each.slot) for view, each in r.readings.items() if each.slot}
        verdict = r.ordered, r.grade, r.rule, r.reason, r.reject
        return Decided(r.item, r.lane, time_ms, *verdict, r.length_mm, r.outputs, slots)
