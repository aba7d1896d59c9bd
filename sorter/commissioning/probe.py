"""What a link offers to be examined by. Probes register under `sorter.probes`, by its name."""

import os
from typing import NamedTuple, Protocol

from sorter.config.station import Plc
from sorter.plc.requests import Request


class UnfitPortError(OSError):
    """The serial port does not offer this baud rate or parity."""


class Heard(NamedTuple):
    """All that came of one request."""

    words: list[int] | None
    why: str = ""  # it has none
    took_ns: int = 0
    refused: bool = False  # by the PLC itself
    echoed: bool = False
    stray: int = 0  # bytes that were neither an echo nor part of an intact reply
    others: tuple[int, ...] = ()  # the units that replied unasked, or late
    jammed: bool = False  # so that nothing was sent


class Probe(Protocol):
    """Only reads. Whatever is wrong with the port or the connection is an OSError."""

    async def open(self, plc: Plc) -> None:
        """Does nothing if it is open with these settings."""

    async def read(self, plc: Plc, request: Request) -> Heard:
        """Where the PLC cannot be asked, this listens for it instead."""

    def close(self) -> None: ...

    def ports(self) -> list[dict[str, str]]:
        """This PC's serial ports, each under the `port` that a station file should name."""


def cause_of(error: OSError) -> str:
    """pyserial and asyncio bury the system's words in their own. Name look-ups count below 0."""
    return os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
