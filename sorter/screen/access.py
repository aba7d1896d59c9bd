"""Works out a visitor's right.

A browser proves who it is with a token that its page sends, never with a cookie: cookies go to
every port of a host, and with requests that other sites make.
"""

import asyncio
import base64
import hmac
import math
import os
import secrets
import time
from collections import defaultdict, deque
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from sorter.screen.peers import account_of, is_local
from sorter.screen.users import GUEST, Right, User, as_known, read_users

MAX_SESSIONS = 16  # for each user
# Since the last change that it made. One that only views is for a wall, and does not end.
IDLE_S = {Right.OPERATE: 12 * 3600.0, Right.ENGINEER: 15 * 60.0}
TRIES, TRIES_OVER_S = 5, 60.0  # that fail, for one name from one address
MAX_CHECKING = 8
NOBODY = User(Right.NONE, bytes(16), b"")  # so that a wrong name takes as long as a wrong password


class Visitor(NamedTuple):
    name: str
    right: Right
    signed_in: bool = False


@dataclass
class _Session:
    name: str
    user: User  # as it was then: a new password or right ends the session
    active_s: float


class Access:
    def __init__(self, state: Path, guest: Right) -> None:
        self._state, self._guest = state, guest
        self._sessions: dict[str, _Session] = {}
        self._failed: dict[tuple[str, str], deque[float]] = defaultdict(deque)
        self._proved: dict[User, bytes] = {}  # spares a script the slow hash at each request
        self._key = secrets.token_bytes(32)
        self._hashing, self._checking = asyncio.Lock(), 0

    @property
    def users(self) -> dict[str, User]:
        return read_users(self._state)

    async def visitor(self, connection: HTTPConnection, authorization: str) -> Visitor:
        scheme, _, proof = authorization.partition(" ")
        if scheme.lower() == "bearer":
            return self._holder(proof, connection.scope.get("method", "GET") != "GET")
        if scheme.lower() == "basic":
            try:
                name, _, password = base64.b64decode(proof).decode().partition(":")
            except ValueError:
                raise HTTPException(401, "the name and password must be UTF-8 in base64") from None
            name, user = await self._check(connection, name, password)
            return Visitor(name, user.right, True)
        if not is_local(connection):
            return Visitor(GUEST, Right.NONE)
        # With no password, those who could open the control socket have its rights.
        owner = not self.users and account_of(connection) in (0, os.getuid())
        return Visitor(GUEST, Right.ENGINEER if owner else self._guest)

    async def sign_in(self, connection: HTTPConnection, name: str, password: str) -> str:
        name, user = await self._check(connection, name, password)
        own = [token for token, each in self._sessions.items() if each.name == name]
        for token in own[: 1 - MAX_SESSIONS]:
            del self._sessions[token]
        self._sessions[token := secrets.token_urlsafe(32)] = _Session(name, user, time.monotonic())
        return token

    def sign_out(self, authorization: str) -> None:
        self._sessions.pop(authorization.partition(" ")[2], None)

    def _holder(self, token: str, active: bool) -> Visitor:
        session, now = self._sessions.get(token), time.monotonic()
        if not (
            session
            and self.users.get(session.name) == session.user
            and now - session.active_s < IDLE_S.get(session.user.right, math.inf)
        ):
            self._sessions.pop(token, None)
            raise HTTPException(401, "Your session has ended. Sign in again.")
        session.active_s = now if active else session.active_s
        return Visitor(session.name, session.user.right, True)

    async def _check(self, source: HTTPConnection, name: str, password: str) -> tuple[str, User]:
        name = as_known(users := self.users, name)
        user = users.get(name, NOBODY)
        trier = source.client.host if source.client else "", name.strip().casefold()[:100]
        proof = hmac.digest(self._key, password.encode(errors="surrogatepass"), "sha256")
        self._require_tries_left(trier)
        if hmac.compare_digest(self._proved.get(user, b""), proof):
            return name, user
        if self._checking >= MAX_CHECKING:
            raise HTTPException(429, "Too many are signing in. Try again.")
        self._checking += 1
        try:
            async with self._hashing:
                self._require_tries_left(trier)
                if not await asyncio.to_thread(user.knows, password):
                    self._failed[trier].append(time.monotonic())
                    raise HTTPException(401, "The name or the password is wrong.")
        finally:
            self._checking -= 1
        self._proved[user] = proof
        return name, user

    def _require_tries_left(self, trier: tuple[str, str]) -> None:
        since = time.monotonic() - TRIES_OVER_S
        for each, times in [*self._failed.items()]:
            while times and times[0] < since:
                times.popleft()
            if not times:
                del self._failed[each]
        if len(self._failed.get(trier, ())) >= TRIES:
            raise HTTPException(429, "Too many wrong passwords. Wait a minute.")
