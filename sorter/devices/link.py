"""What a PLC link must offer. Links register under `sorter.links`."""

from collections.abc import Callable
from typing import Protocol

from sorter.core.commands import LinkCommand
from sorter.core.events import Event


class Link(Protocol):
    """Built from the station file's `plc` table and the `Line`.

    A link to a PLC that counts the belt emits `PlcPolled`. A mailbox, which knows items only by
    a trigger's number and time, emits `Triggered`. Both emit `LinkChanged` and take verdicts.
    """

    async def run(self, emit: Callable[[Event], None]) -> None:
        """Keep the link going, through every failure, until cancelled."""

    def submit(self, command: LinkCommand) -> None:
        """Queue a command without blocking."""
