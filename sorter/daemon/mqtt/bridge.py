"""Carries the line's state from the control socket, and its history from the journal.

The two do not wait for each other, so standing alarms get out even when the disk is dead.
"""

import asyncio
import contextlib
import os
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from sorter.config.worker_end import ControlGoneError, WorkerEnd
from sorter.core.errors import BadInputError
from sorter.core.messages import ALIVE_EVERY_S, Ready
from sorter.daemon.asking import request
from sorter.daemon.mqtt import cursor, feeds, payloads
from sorter.daemon.mqtt.commands import Commands
from sorter.daemon.mqtt.connection import BrokerError
from sorter.daemon.mqtt.cursor import Cursor
from sorter.daemon.mqtt.feeds import Load
from sorter.daemon.mqtt.lot_feed import LotFeed
from sorter.daemon.mqtt.orders import Finish, Finished, MqttSetup, Progress
from sorter.daemon.mqtt.outbox import Outbox
from sorter.daemon.whole_file import write_whole
from sorter.records.schema import FILE_NAME, reading

LOOK_EVERY_S, HURRIED_S, RETRY_S = 0.5, 0.02, 2.0
HEARTBEAT_S = 5.0
SILENT_AFTER_S = 3.0
SAVE_ITEMS_EVERY_S = 10.0  # each save is a write and two syncs, on the journal's disk
DRAIN_WITHIN_S = 1.5
CACHE_KIB = 200  # the allocator keeps whatever the scan for a lot's totals has filled

T = TypeVar("T")
Feed = Callable[[sqlite3.Connection, Cursor], Load]


class Bridge:
    def __init__(self, end: WorkerEnd, setup: MqttSetup) -> None:
        self._end, self._setup, self._state = end, setup, Path(setup.state)
        self._outbox = outbox = Outbox(setup, lambda *told: self._commands.take(*told))
        self._commands: Commands = Commands(setup, outbox.send, end.send, lambda: outbox.twin)
        self._disk, self._lots = ThreadPoolExecutor(1), LotFeed()
        self._cursor: Cursor | None = None
        self._saved: Cursor | None = None
        self._finishing = asyncio.Event()
        self._skipped, self._save_s, self._heard_s = 0, 0.0, time.monotonic()

    async def run(self) -> None:
        setup, outbox = self._setup, self._outbox
        asyncio.get_running_loop().add_reader(0, self._ordered)
        self._end.ready(Ready())
        wanted: dict[str, Feed] = {"alarms": feeds.happenings, "lots": self._lots.read}
        if setup.bench or setup.items:
            items = partial(feeds.items, setup.backlog_items)
            wanted["items"] = feeds.measurements if setup.bench else items
        async with asyncio.TaskGroup() as tasks:
            start = tasks.create_task
            start(self._report())
            obeying = start(self._commands.run())
            watching, linked = start(self._watch()), start(outbox.run())
            await self._resume()
            following = [start(self._follow(*each)) for each in wanted.items()]
            await self._finishing.wait()
            obeying.cancel()
            await asyncio.wait(following, timeout=DRAIN_WITHIN_S)
            for task in watching, *following:
                task.cancel()
            await self._look(beat=False)
            outbox.leave()
            await self._save(at_once=True)
            await linked
            self._end.send(Finished())

    def _ordered(self) -> None:
        try:
            if self._end.receive(msgspec.msgpack.Decoder(Finish), 0):
                self._finishing.set()
        except ControlGoneError:
            os._exit(0)  # with no goodbye, so the broker publishes the will

    async def _report(self) -> None:
        outbox, said = self._outbox, None
        while True:
            now = Progress(outbox.up.is_set(), outbox.trouble, outbox.sent, self._skipped)
            if now != said:
                self._end.send(now)
                said, outbox.sent, self._skipped = replace(now, sent=0, skipped=0), 0, 0
            self._end.alive()
            await asyncio.sleep(2 * ALIVE_EVERY_S)

    async def _watch(self) -> None:
        beat_s = 0.0
        while True:
            if beat := time.monotonic() >= beat_s:  # it also shows whether the broker answers
                beat_s = time.monotonic() + HEARTBEAT_S
            await self._look(beat)
            await self._pause(LOOK_EVERY_S)

    async def _look(self, beat: bool) -> None:
        outbox, asked_s = self._outbox, time.monotonic()
        try:
            status = await asyncio.to_thread(request, self._state, "status", SILENT_AFTER_S)
        except (BadInputError, OSError):
            if time.monotonic() - self._heard_s >= SILENT_AFTER_S:
                outbox.keep("state", outbox.offline("not_answering"), beat)
            return
        self._lots.heard, self._heard_s = (asked_s, status), time.monotonic()
        outbox.keep("state", payloads.state(status), beat)
        outbox.keep("alarms", payloads.alarms(status))
        outbox.keep("counts", payloads.counts(status))

    async def _resume(self) -> None:
        """Saved before any broker is met, so that a first run's lots outlast it."""
        setup, path = self._setup, self._state / cursor.FILE_NAME
        while not (self._cursor or self._finishing.is_set()):
            try:
                items = setup.bench or setup.items
                self._cursor = await self._read(cursor.resumed, path, setup.run, items)
                self._outbox.troubles["cursor"] = ""
            except (BadInputError, OSError) as error:
                self._outbox.troubles["cursor"] = str(error)
                await self._pause(RETRY_S)
        await self._save(at_once=True)

    async def _follow(self, name: str, feed: Feed) -> None:
        """Until nothing is left of a run that has ended."""
        outbox = self._outbox
        while self._cursor:
            await outbox.up.wait()
            last, began_s = self._finishing.is_set(), time.monotonic()
            try:
                load = await self._read(feed, self._cursor)
                for topic, body in load.kept.items():
                    outbox.keep(topic, body)
                if load.events:
                    await outbox.send(load.events)
            except (BrokerError, BadInputError, OSError) as error:
                outbox.troubles[name] = str(error)
                await asyncio.sleep(RETRY_S)
                continue
            outbox.troubles[name], self._cursor = "", replace(self._cursor, **load.moves)
            self._skipped += load.skipped
            await self._save(at_once=bool(load.skipped))
            if load.more:
                due_s = began_s + len(load.events) / self._setup.pace_per_s
                await asyncio.sleep(due_s - time.monotonic())
            elif last and not (load.waiting or load.events):
                return
            else:
                await self._pause(LOOK_EVERY_S)

    async def _read(self, job: Callable[..., T], *given: object) -> T:
        def read() -> T:
            with reading(self._state / FILE_NAME) as database:
                database.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
                return job(database, *given)

        return await asyncio.get_running_loop().run_in_executor(self._disk, read)

    async def _save(self, at_once: bool) -> None:
        now, saved = self._cursor, self._saved
        only_items = now and saved and now == replace(saved, place=now.place)
        if now == saved or (only_items and not at_once and time.monotonic() < self._save_s):
            return
        self._save_s = time.monotonic() + SAVE_ITEMS_EVERY_S
        write = partial(write_whole, self._state / cursor.FILE_NAME, msgspec.json.encode(now))
        with contextlib.suppress(OSError):  # that costs duplicates, and has its own alarms
            await asyncio.get_running_loop().run_in_executor(self._disk, write)
            self._saved = now

    async def _pause(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._finishing.wait()
                await asyncio.sleep(HURRIED_S)
