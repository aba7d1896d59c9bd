"""What passes between the control process and its workers, besides events and commands."""

from msgspec import Struct

MAX_MESSAGE_BYTES = 1 << 17
# A longer message to a worker goes in pieces. Each starts with this byte, which msgpack never
# uses, and the last has nothing else.
PIECE = b"\xc1"
ALIVE_EVERY_S = 0.25


class Alive(Struct, frozen=True, tag=True):
    """The worker's loop is making progress."""


class Ready(Struct, frozen=True, tag=True):
    range_nm: tuple[float, float] | None = None  # a spectral device's
    notes: tuple[str, ...] = ()  # for the log


class Failed(Struct, frozen=True, tag=True):
    """A worker's last words."""

    why: str


class Journalled(Struct, frozen=True, tag=True):
    """Tells a watched folder that a file has its record."""

    seen_ns: int


class Stored(Struct, frozen=True, tag=True):
    """The journal has committed every record up to this number."""

    number: int


class Troubled(Struct, frozen=True, tag=True):
    """A worker lives, but cannot write. With no `why`, it can again."""

    why: str
