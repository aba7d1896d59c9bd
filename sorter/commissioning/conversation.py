"""Talks to the PLC without the daemon: runs a script over the station's own link."""

import asyncio
from typing import Any, TypeVar

from sorter.config import plugins
from sorter.config.station import Plc
from sorter.core.commands import LinkCommand
from sorter.core.events import Event
from sorter.core.units import HostNs
from sorter.plc.requests import Conversation, Failure, Reply, Request, Script

TRIES = 5

T = TypeVar("T")


class PlcError(Exception):
    """The PLC does not answer, or will not do what was asked. Commands exit with status 1."""


class _EndedError(Exception):
    """A link runs until something is raised."""


class _Scripted:
    def __init__(self, script: Script[Any]) -> None:
        self._script = script
        self.request = next(script)

    def submit(self, command: LinkCommand) -> None:
        raise TypeError("a script takes no commands")

    def replied(self, reply: Reply) -> list[Event]:
        return self._resume(reply)

    def failed(self, now: HostNs, why: str) -> list[Event]:
        return self._resume(Failure(now, why))

    def _resume(self, outcome: Reply | Failure) -> list[Event]:
        try:
            self.request = self._script.send(outcome)
        except StopIteration as end:
            raise _EndedError(end.value) from None
        return []


def converse(plc: Plc, script: Script[T]) -> T:
    """Opens a Modbus link, and closes it once the script has returned or raised."""
    try:
        asyncio.run(plugins.load("links", plc.link)(plc, _Scripted(script)).run(lambda _: None))
    except _EndedError as ended:
        result: T = ended.args[0]
    return result


def ask(request: Request) -> Script[Reply]:
    """Repeats a lost request, so it must be one that does no harm twice."""
    failures = 0
    while isinstance(outcome := (yield request), Failure):
        if (failures := failures + 1) == TRIES:
            raise PlcError(outcome.why)
    return outcome


def exchange(talk: Conversation) -> Script[tuple[list[Event], HostNs]]:
    """One exchange of the daemon's own talk: its events, and when it ended."""
    outcome = yield talk.request
    events = talk.replied(outcome) if isinstance(outcome, Reply) else talk.failed(*outcome)
    return events, outcome.now
