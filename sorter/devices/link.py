"""What a PLC link must offer. Links register under `sorter.links`."""

from collections.abc import Callable
from typing import Protocol

from sorter.core.events import Event


class Link(Protocol):
    """Built from the station file's `plc` table and the talk that it is to carry.

    That is a `sorter.plc.requests.Conversation`, or for plain serial frames a `FrameTalk`.
    """

    # Rises with each try to reach the PLC, answered or not. One that stands still has hung.
    attempts: int | None

    async def run(self, emit: Callable[[Event], None]) -> None:
        """Keep the link going, through every failure, until cancelled."""
