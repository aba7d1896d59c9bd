"""Tests the jets of a stopped line, through the link that the daemon holds."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from sorter.core.controller import Controller
from sorter.core.errors import BadInputError
from sorter.core.modes import Wish
from sorter.core.signals import Kind, Signal
from sorter.daemon.control_socket import Handlers, Request
from sorter.plc.pulsing import JetTest, Outcome, Tester, Why
from sorter.plc.session import Session
from sorter.plc.soft import SoftPlc
from sorter.records.entries import Change

REFUSALS = {
    Why.CANNOT: "This line's jets are not worked by the sorter, so it cannot test them.",
    Why.BUSY: "A test of the jets is already running.",
    Why.NOT_STOPPED: "Stop the line before testing the jets.",
    Why.ITEMS: "Let the belt run empty before testing the jets.",
    Why.LINK: "There is no contact with the PLC.",
}


class Testing(Request, kw_only=True):
    lane: int | None = None  # from 1
    exit: str | None = None


class JetTests:
    def __init__(self, core: Controller, talk: object, note: Callable[[Change], None]) -> None:
        self._core, self._talk, self._note = core, talk, note
        self._test: JetTest | None = None  # the last
        self._by, self._began_ns = "", 0

    @property
    def handlers(self) -> Handlers:
        return {"jets": (Request, self._status), "jets-test": (Testing, self._begin)}

    def interrupt(self) -> None:
        if self._test:
            self._test.end(Why.STOPPED)

    def _tester(self) -> Tester | Why:
        talk, situation = self._talk, self._core.health.situation
        if not isinstance(talk, Session | SoftPlc):
            return Why.CANNOT
        if self._test and self._test.why is None:
            return Why.BUSY
        # While it is being cleaned, hands are at the nozzles.
        if situation.wish is not Wish.STOP or situation.shutting_down:
            return Why.NOT_STOPPED
        if (tester := talk.tester) is None:
            return Why.LINK
        return tester.obstacle or (Why.ITEMS if self._core.in_flight else tester)

    async def _status(self, request: Request) -> dict[str, Any]:
        tester, last = self._tester(), None
        if test := self._test:
            last = {"began_ns": self._began_ns, "ended": test.why, "low_air": test.low_air} | {
                "valves": [self._named(v) | {"outcome": each} for v, each in test.outcomes.items()]
            }
        return {"obstacle": tester if isinstance(tester, Why) else None, "test": last}

    async def _begin(self, request: Testing) -> dict[str, Any]:
        if isinstance(tester := self._tester(), Why):
            raise BadInputError(REFUSALS[tester])
        line = self._core.line
        valves = [
            Signal(Kind.VALVE, lane, number)
            for lane in range(line.lanes)
            for number, jet in enumerate(line.jets, 1)
            if request.lane in (None, lane + 1) and request.exit in (None, jet.name)
        ]
        if not valves:
            jets = ", ".join(jet.name for jet in line.jets)
            raise BadInputError(f"there is no such jet: lanes are 1 to {line.lanes}; exits {jets}")
        self._by, self._began_ns = request.by, time.time_ns()
        subject = ", ".join(
            filter(None, (request.exit, f"lane {request.lane}" * bool(request.lane)))
        )
        self._note(Change(request.by, "jets-test", subject or "all", {"valves": len(valves)}))
        self._test = JetTest(valves, self._ended)
        tester.begin(self._test)
        return await self._status(request)

    def _ended(self, test: JetTest) -> None:
        detail: dict[str, Any] = {str(k): n for k, n in Counter(test.outcomes.values()).items()}
        doubts = Outcome.REFUSED, Outcome.UNKNOWN
        if doubted := [self._named(v) for v, each in test.outcomes.items() if each in doubts]:
            detail["doubted"] = doubted
        if test.low_air:
            detail["low_air"] = True
        self._note(Change(self._by, "jets-tested", str(test.why), detail))

    def _named(self, valve: Signal) -> dict[str, Any]:
        return {"lane": valve.lane + 1, "exit": self._core.line.exit_names[valve.exit]}
