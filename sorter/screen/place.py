"""The line that a screen serves, and the types by which a route asks for it and for a right."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

from fastapi import Depends
from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from sorter.config.station import StationFile
from sorter.daemon.asking import request
from sorter.daemon.control_socket import PAUSE_S, signed
from sorter.records.schema import FILE_NAME, reading
from sorter.screen.access import Access, Visitor
from sorter.screen.hub import Hub
from sorter.screen.users import Right

MAX_ASKING = 12  # of the control socket's clients, so that others can always reach it

T = TypeVar("T")


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, str_max_length=1000)


class Place:
    def __init__(self, path: Path, station: StationFile, state: Path) -> None:
        self.path, self.station, self.state = path, station, state
        self.journal = state / FILE_NAME
        self.hub, self.access = Hub(state), Access(state, Right(station.screen.guest))
        self.closing: list[Callable[[], object]] = []  # called as the screen ends
        self._asking = threading.BoundedSemaphore(MAX_ASKING)
        self._pacing, self._asked_s = threading.Lock(), 0.0
        self._parts: dict[object, object] = {}
        self._making = threading.RLock()

    def ask(self, who: Visitor, command: str, timeout_s: float = 10.0, **given: Any) -> Any:
        """Blocks, so it is for a route that is no coroutine."""
        if not self._asking.acquire(blocking=False):
            raise HTTPException(429, "The line is busy with other requests. Try again.")
        try:
            with self._pacing:  # the daemon paces each connection, and each of these is a new one
                time.sleep(max(self._asked_s + PAUSE_S - time.monotonic(), 0))
                self._asked_s = time.monotonic()
            return request(self.state, command, timeout_s, by=who.name, **given)
        finally:
            self._asking.release()

    def reading(self) -> AbstractContextManager[sqlite3.Connection]:
        return reading(self.journal)

    def part(self, make: Callable[["Place"], T]) -> T:
        """The one thing of that kind, such as a cache, made when it is first wanted."""
        with self._making:
            if make not in self._parts:
                self._parts[make] = make(self)
            return cast(T, self._parts[make])


def signature(who: Visitor) -> str:
    """For a change that the screen writes into the journal itself."""
    return signed(who.name, os.getuid())


async def _place(connection: HTTPConnection) -> Place:
    return cast(Place, connection.app.state.place)


Here = Annotated[Place, Depends(_place)]


class Needs:
    def __init__(self, right: Right) -> None:
        self.right = right

    async def __call__(self, connection: HTTPConnection, here: Here) -> Visitor:
        who = await here.access.visitor(connection, connection.headers.get("authorization", ""))
        if not who.right.covers(self.right):
            raise HTTPException(403 if who.signed_in else 401, f"this needs the {self.right} right")
        return who


Anyone = Annotated[Visitor, Depends(Needs(Right.NONE))]
Viewing = Annotated[Visitor, Depends(Needs(Right.VIEW))]
Operating = Annotated[Visitor, Depends(Needs(Right.OPERATE))]
Engineering = Annotated[Visitor, Depends(Needs(Right.ENGINEER))]
