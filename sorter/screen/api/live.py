"""The WebSocket that moves the page."""

import asyncio
import contextlib

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from starlette.exceptions import HTTPException

from sorter.core.errors import BadInputError
from sorter.screen.hub import Viewer
from sorter.screen.place import Here, Place
from sorter.screen.users import Right

MAX_VIEWERS = 32
GREET_WITHIN_S = 3.0
RECHECK_S = 2.0
PAUSE_S = 0.01  # between a viewer's messages
REFUSED, BEHIND, FULL = 4401, 4408, 4429

router = APIRouter()


@router.websocket("/api/live")
async def live(socket: WebSocket, here: Here) -> None:
    await socket.accept()
    with contextlib.suppress(WebSocketDisconnect, RuntimeError, KeyError, TimeoutError):
        token = await asyncio.wait_for(socket.receive_text(), GREET_WITHIN_S)
        proof = f"Bearer {token}" if token else socket.headers.get("authorization", "")
        code = await _serve(socket, here, proof) if await _may(socket, here, proof) else REFUSED
        await asyncio.wait_for(socket.close(code), 1)


async def _may(socket: WebSocket, here: Place, proof: str) -> bool:
    try:
        return (await here.access.visitor(socket, proof)).right.covers(Right.VIEW)
    except (HTTPException, BadInputError, OSError):
        return False


async def _serve(socket: WebSocket, here: Place, proof: str) -> int:
    """Gives the code to close with."""
    if len(here.hub.viewers) >= MAX_VIEWERS:
        return FULL

    async def recheck() -> int:
        while await asyncio.sleep(RECHECK_S, True) and await _may(socket, here, proof):
            pass
        return REFUSED

    viewer = here.hub.join()
    jobs = _send(socket, viewer), _listen(socket, viewer), _behind(viewer), recheck()
    tasks = [*map(asyncio.create_task, jobs)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().result()
    finally:
        here.hub.viewers.discard(viewer)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _send(socket: WebSocket, viewer: Viewer) -> int:
    while True:
        await socket.send_text(await viewer.messages.get())


async def _listen(socket: WebSocket, viewer: Viewer) -> int:
    with contextlib.suppress(ValueError):
        while True:
            viewer.read = min(int(await socket.receive_text()), viewer.offered)
            await asyncio.sleep(PAUSE_S)
    return BEHIND


async def _behind(viewer: Viewer) -> int:
    await viewer.behind.wait()
    return BEHIND
