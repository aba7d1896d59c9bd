"""The devices and the valves."""

import asyncio
import threading
import time
from typing import Any

from fastapi import APIRouter
from starlette.concurrency import run_in_threadpool

from sorter.core.commands import Shade
from sorter.core.errors import BadInputError
from sorter.core.modes import Wish
from sorter.core.units import SECOND
from sorter.records import journal, valves
from sorter.screen.place import Body, Engineering, Here, Operating, Place, Viewing, signature

REFERENCE_WITHIN_S = 120.0
BEGIN_WITHIN_NS = 2 * SECOND  # nobody expects air long after asking
COUNT_FOR_S = 0.04  # of one request, after the screen's start on a long journal
STOP_FIRST = "Stop the line first, or the feeder would start again onto the tile or the cap."
COUNTING = "The valves' cycles are still being counted. Try again in a moment."

router = APIRouter(prefix="/api")


class Reference(Body):
    shade: Shade


class Valve(Body):
    lane: int
    exit: str


class Jets(Body):
    lane: int | None = None
    exit: str | None = None


class _Looks(dict[str, asyncio.Task[Any]]):
    """Those under way, so that many viewers of a hung device hold one thread and one client."""

    def __init__(self, here: Place) -> None:
        super().__init__()


class _Wear:
    def __init__(self, here: Place) -> None:
        self._here, self._odometer, self._lock = here, valves.Odometer(), threading.Lock()
        lanes = range(0 if here.station.bench else here.station.lanes)
        self._valves = [(lane + 1, each.name) for lane in lanes for each in here.station.exits]

    def lives(self) -> list[dict[str, Any]] | None:
        with self._lock, self._here.reading() as database:
            if not self._odometer.catch_up(database, COUNT_FOR_S):
                return None
            return valves.lives(database, self._odometer.totals(database), self._valves)

    def replace(self, who: str, valve: valves.Valve) -> None:
        if valve not in self._valves:
            raise BadInputError(f"lane {valve[0]} has no valve for {valve[1]!r}")
        with self._lock, self._here.reading() as database:
            if not self._odometer.catch_up(database, COUNT_FOR_S):
                raise BadInputError(COUNTING)
            totals = self._odometer.totals(database)[valve]
        journal.note(self._here.journal, valves.replacement(who, valve, totals))


@router.get("/devices/view")
async def view(device: str, who: Viewing, here: Here) -> Any:
    """A device's latest picture or spectrum with its age, or the `state` that says why not."""
    looks = here.part(_Looks)
    if device not in looks:
        asking = run_in_threadpool(here.ask, who, "look", 2.0, device=device[:1000])
        looks[device] = asyncio.create_task(asking)
        looks[device].add_done_callback(lambda _: looks.pop(device))
    return await asyncio.shield(looks[device])


@router.post("/references")
def take_reference(body: Reference, who: Operating, here: Here) -> Any:
    """Takes a dark or a white on every device that needs one. By hand, only on a stopped line."""
    status = here.ask(who, "status", 2.0)
    held = [each["references"] for each in status["devices"].values() if each["references"]]
    by_hand = any(body.shade in each["by_hand"] for each in held)
    if by_hand and status["wish"] in (Wish.START, Wish.BYPASS):
        raise BadInputError(STOP_FIRST)
    return here.ask(who, body.shade, REFERENCE_WITHIN_S)


@router.get("/valves")
def valve_counts(who: Viewing, here: Here) -> Any:
    """Each valve's cycles and misses since it was fitted. Ask again while `valves` is null."""
    return {"valves": here.part(_Wear).lives() if here.journal.is_file() else []}


@router.post("/valves/replaced")
def valve_replaced(body: Valve, who: Engineering, here: Here) -> Any:
    """Starts a valve's counts again from nothing."""
    here.part(_Wear).replace(signature(who), (body.lane, body.exit))
    return valve_counts(who, here)


@router.get("/jets")
def jets(who: Viewing, here: Here) -> Any:
    """The running or last test of the jets, and any `obstacle` to a new one."""
    return here.ask(who, "jets", 2.0)


@router.post("/jets/test")
def test_jets(body: Jets, who: Engineering, here: Here) -> Any:
    """Opens each jet once, or those of a `lane` or an `exit`. Any change of mode ends it."""
    before_ns = time.monotonic_ns() + BEGIN_WITHIN_NS
    return here.ask(who, "jets-test", before_ns=before_ns, **body.model_dump())
