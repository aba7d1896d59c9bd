"""Watches the daemon once, on behalf of every page. No page can hold it up."""

import asyncio
import contextlib
import json
import logging
from pathlib import Path
from typing import Any

import msgspec

from sorter.daemon.asking import ask
from sorter.daemon.glimpses import Born, Decided, Glimpse
from sorter.daemon.places import SOCKET_NAME
from sorter.screen.latest import Latest, slots_of

SILENT_S = 1.2  # after which the daemon counts as lost
RETRY_S = 0.25
MAX_LINE_BYTES = 8 << 20
MAX_UNREAD = 50  # messages, or about two seconds of a busy line
LOST = '{"live":false}'

log = logging.getLogger("sorter")


class Viewer:
    def __init__(self) -> None:
        self.messages: asyncio.Queue[str] = asyncio.Queue()
        self.behind = asyncio.Event()
        self.offered = self.read = 0

    def offer(self, message: str) -> None:
        """Reading is what the page itself confirms: a browser takes data for one that hangs."""
        if self.offered - self.read >= MAX_UNREAD or self.messages.qsize() >= MAX_UNREAD:
            self.behind.set()
        elif not self.behind.is_set():
            self.offered += 1
            self.messages.put_nowait(message)


class Hub:
    def __init__(self, state: Path) -> None:
        self.viewers: set[Viewer] = set()
        self.status: dict[str, Any] | None = None  # while the daemon is heard
        self.layout: dict[str, Any] = {}
        self._socket = state / SOCKET_NAME
        self._latest = Latest({})
        self._born: dict[int, Born] = {}
        self._decided: dict[int, dict[str, Any]] = {}
        self._belt: dict[str, float] = {}

    def join(self) -> Viewer:
        self.viewers.add(viewer := Viewer())
        viewer.offer(self._whole() if self.status else LOST)
        return viewer

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._say_lost())
            while True:
                try:
                    await self._watch()
                except (OSError, EOFError):
                    pass
                except Exception:  # the page must come back, whatever it was
                    log.exception("the daemon's feed could not be followed")
                self.status, self._latest = None, Latest({})
                self._tell(LOST)
                await asyncio.sleep(RETRY_S)

    async def _say_lost(self) -> None:
        """So that a page can tell a lost daemon from a lost screen."""
        while True:
            await asyncio.sleep(2 * RETRY_S)
            if not self.status:
                self._tell(LOST)

    async def _watch(self) -> None:
        reader, writer = await asyncio.open_unix_connection(self._socket, limit=MAX_LINE_BYTES)
        with contextlib.closing(writer):  # opened first, so that all below is of the same run
            layout = await asyncio.to_thread(ask, self._socket, "layout", SILENT_S)
            if "error" in layout:
                raise ConnectionRefusedError(layout["error"])
            devices = [device["name"] for device in layout["devices"]]
            slots = await asyncio.to_thread(slots_of, self._socket, devices)
            self.layout, self._latest = layout, Latest(slots)
            writer.write(b'{"command": "watch"}\n')
            if "error" in (answer := json.loads(await _line(reader))):
                raise ConnectionRefusedError(answer["error"])
            decode = msgspec.json.Decoder(Glimpse).decode
            while True:
                self._take(decode(await _line(reader)))

    def _take(self, glimpse: Glimpse) -> None:
        first = self.status is None
        if first:
            self._born, self._decided = {}, {}
        self.status = glimpse.status or self.status
        self._belt = {"belt_mm": glimpse.belt_mm, "speed_m_s": glimpse.speed_m_s}
        self._born |= {each.item: each for each in glimpse.born}
        decided = {each.item: _brief(each) for each in glimpse.decided}
        news = [
            each
            for each in glimpse.decided
            if _bound(self._decided.get(each.item)) != _bound(decided[each.item])
        ]  # all are repeated whenever another watcher joins
        self._decided |= decided
        for each in glimpse.ended:
            self._born.pop(each.item, None)
            self._decided.pop(each.item, None)
        latest = self._latest.take(news, glimpse.ended)
        if first:
            self._tell(self._whole())
        elif self.viewers:
            items = glimpse.born, [decided[each.item] for each in news], glimpse.ended, latest
            self._tell(self._message(*items, status=glimpse.status))

    def _whole(self) -> str:
        items = [*self._born.values()], [*self._decided.values()]
        return self._message(
            *items, [], [*self._latest.cards], status=self.status, layout=self.layout
        )

    def _message(self, *items: list[Any], **more: Any) -> str:
        lists = dict(zip(("born", "decided", "ended", "latest"), items, strict=True))
        return msgspec.json.encode({"live": True, **self._belt, **lists, **more}).decode()

    def _tell(self, message: str) -> None:
        for viewer in self.viewers:
            viewer.offer(message)


async def _line(reader: asyncio.StreamReader) -> bytes:
    async with asyncio.timeout(SILENT_S):
        return await reader.readuntil()


def _brief(each: Decided) -> dict[str, Any]:
    return {"item": each.item, "time_ms": each.time_ms, "exit": each.exit, "reason": each.reason}


def _bound(brief: dict[str, Any] | None) -> tuple[object, object] | None:
    return (brief["exit"], brief["reason"]) if brief else None
