"""The line's state, its mode and its lots."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Literal

from fastapi import APIRouter

from sorter.core.modes import Wish
from sorter.core.units import SECOND
from sorter.daemon.asking import request
from sorter.screen.place import Body, Here, Operating, Viewing

START_WITHIN_NS = 5 * SECOND  # nobody expects the feeder to start long after asking

router = APIRouter(prefix="/api")
_modes = ThreadPoolExecutor(8)  # so that a stop waits behind no other kind of request


class Mode(Body):
    wish: Wish


class LotName(Body):
    name: str = ""
    supplier: str = ""
    variety: str = ""


class NewLot(LotName):
    kind: Literal["product", "rerun"] = "product"
    resume: bool = False


class LotEnd(Body):
    batch: Literal["teach", "sample", "test"] | None = None


@router.get("/status")
def status(who: Viewing, here: Here) -> Any:
    """What `sorter status --json` prints."""
    return here.ask(who, "status", 2.0)


@router.get("/layout")
def layout(who: Viewing, here: Here) -> Any:
    """The lanes, stations, devices and exits, with their places; and how many pages are open."""
    return here.ask(who, "layout", 2.0) | {"viewers": len(here.hub.viewers)}


@router.post("/mode")
async def set_mode(body: Mode, who: Operating, here: Here) -> Any:
    """Starts, stops, cleans or bypasses. Gives the status."""
    feeds = body.wish in (Wish.START, Wish.BYPASS)
    before_ns = time.monotonic_ns() + START_WITHIN_NS if feeds else None
    asking = partial(request, here.state, body.wish, by=who.name, before_ns=before_ns)
    return await asyncio.get_running_loop().run_in_executor(_modes, asking)


@router.post("/lot/start")
def start_lot(body: NewLot, who: Operating, here: Here) -> Any:
    """Ends any open lot, and starts this one. With no name, it is named by the date."""
    return here.ask(who, "lot-start", **body.model_dump())


@router.post("/lot/name")
def name_lot(body: LotName, who: Operating, here: Here) -> Any:
    """Sets the open lot's name, supplier or variety."""
    return here.ask(who, "lot-name", **body.model_dump())


@router.post("/lot/end")
def end_lot(who: Operating, here: Here, body: LotEnd | None = None) -> Any:
    """Ends the open lot, or the open `batch` of that kind."""
    return here.ask(who, "lot-end", batch=body and body.batch)
