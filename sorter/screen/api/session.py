"""Signing in and out."""

import asyncio
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import APIRouter, Request
from starlette.exceptions import HTTPException

from sorter.core.errors import BadInputError
from sorter.records import journal
from sorter.records.entries import Change
from sorter.screen.access import Visitor
from sorter.screen.place import Anyone, Body, Here, Place, signature

NOTE_EVERY_S = 60.0  # of one user's sign-ins from one address

router = APIRouter(prefix="/api/session")
_notes = ThreadPoolExecutor(1)
_noted_s: dict[tuple[str, str], float] = {}


class SignIn(Body):
    name: str
    password: str


@router.get("")
async def visitor(request: Request, here: Here) -> dict[str, Any]:
    """Who you are, and your right. A token that has ended counts as none."""
    try:
        who = await here.access.visitor(request, request.headers.get("authorization", ""))
    except HTTPException:
        who = await here.access.visitor(request, "")
    return _described(who, here)


@router.post("")
async def sign_in(body: SignIn, request: Request, here: Here) -> dict[str, Any]:
    """Gives a `token`, to send as `Authorization: Bearer TOKEN`."""
    token = await here.access.sign_in(request, body.name, body.password)
    who = await here.access.visitor(request, f"Bearer {token}")
    address = request.client.host if request.client else ""
    for old in [key for key, at_s in _noted_s.items() if at_s < time.monotonic() - NOTE_EVERY_S]:
        del _noted_s[old]
    if (who.name, address) not in _noted_s:
        _noted_s[who.name, address] = time.monotonic()
        change = Change(signature(who), "sign-in", address, {"right": who.right})
        # Whoever has to stop the line must get in, however the disk is.
        await asyncio.wait([asyncio.wrap_future(_notes.submit(_note, here, change))], timeout=1)
    return _described(who, here) | {"token": token}


@router.delete("")
async def sign_out(who: Anyone, request: Request, here: Here) -> dict[str, Any]:
    """Ends the token's session."""
    here.access.sign_out(request.headers.get("authorization", ""))
    return _described(await here.access.visitor(request, ""), here)


def _described(who: Visitor, here: Place) -> dict[str, Any]:
    has_users = bool(here.access.users)
    return who._asdict() | {"has_users": has_users, "language": here.station.screen.language}


def _note(here: Place, change: Change) -> None:
    with contextlib.suppress(BadInputError):
        journal.note(here.journal, change)
