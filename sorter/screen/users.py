"""Who may sign in, with which right. Only a salted hash of each password is stored."""

import fcntl
import hashlib
import hmac
import os
import secrets
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import msgspec

from sorter.core.errors import BadInputError, mistake
from sorter.daemon.control_socket import user_name as account_name
from sorter.daemon.whole_file import read_whole, write_whole
from sorter.records.lots import plain

FORMAT = 1
FILE_NAME = "users.json"
MAX_USERS, MAX_NAME = 256, 40
SHORTEST, LONGEST = 8, 200  # passwords
GUEST = "panel"  # the journal's name for whoever has not signed in


class Right(StrEnum):
    """Each includes those before it."""

    NONE = "none"
    VIEW = "view"
    OPERATE = "operate"
    ENGINEER = "engineer"

    def covers(self, other: "Right") -> bool:
        return [*Right].index(self) >= [*Right].index(other)


class User(msgspec.Struct, frozen=True):
    right: Right
    salt: bytes
    scrypt: bytes

    def knows(self, password: str) -> bool:
        return hmac.compare_digest(_hashed(password, self.salt), self.scrypt)


class _File(msgspec.Struct):
    format: int
    users: Annotated[dict[str, User], msgspec.Meta(max_length=MAX_USERS)]


def _hashed(password: str, salt: bytes) -> bytes:
    typed = unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")
    typed += b"\n"  # scrypt pads with zeros, so it would take no notice of any at the end
    return hashlib.scrypt(typed, salt=salt, n=1 << 14, r=8, p=5)


def new_user(right: Right, password: str) -> User:
    if not SHORTEST <= len(password) <= LONGEST:
        raise BadInputError(f"a password must have {SHORTEST} to {LONGEST} characters")
    return User(right, salt := secrets.token_bytes(16), _hashed(password, salt))


def user_name(text: str) -> str:
    name = plain("user", "name", text)
    if not 0 < len(name) <= MAX_NAME or ":" in name or name.casefold() == GUEST:
        allowed = f"must be 1 to {MAX_NAME} characters with no colon, and not {GUEST!r}"
        raise BadInputError(mistake("user", "name", text, allowed))
    return name


def as_known(users: dict[str, User], name: str) -> str:
    """A touch keyboard may change a name's case."""
    folded = unicodedata.normalize("NFC", name).strip().casefold()
    return next((each for each in users if each.casefold() == folded), name)


def read_users(state: Path) -> dict[str, User]:
    found = read_whole(state / FILE_NAME, _File, FORMAT, "remove it, and add the users again")
    return found.users if found else {}


@contextmanager
def changing_users(state: Path) -> Iterator[dict[str, User]]:
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    if (owner := state.stat().st_uid) != os.geteuid():  # the screen could not read the file
        raise BadInputError(f"{state}: run this as its owner, {account_name(owner)}")
    with (state / "users.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield (users := read_users(state))
        if len(users) > MAX_USERS:
            raise BadInputError(f"a line has at most {MAX_USERS} users")
        write_whole(state / FILE_NAME, msgspec.json.encode(_File(FORMAT, users)), 0o600)
