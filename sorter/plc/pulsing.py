"""Test pulses: one by itself, and a series between the polls of a running session."""

from collections.abc import Callable, Sequence
from enum import StrEnum

from sorter.core.events import Born, PlcFlag, PlcPolled, Reported, Tail
from sorter.core.line import Line
from sorter.core.signals import Signal
from sorter.core.units import MS, HostNs, Mm
from sorter.plc import registers as reg
from sorter.plc.registers import PulseResult
from sorter.plc.requests import Ask, Reply, Request, Script

APART_NS = 400 * MS  # so that an ear can tell one valve from the next
TRIES = 3
WATCHING = Request(reg.WATCH.address, 2)


def pulse(
    line: Line, asking: Ask, boot: int, requests: int, valve: Signal, ms: int
) -> Script[PulseResult]:
    """`requests` is as last read, which makes a repeat harmless. NONE: it was not taken."""
    values = [boot, requests, 16 * valve.lane + valve.exit, ms, 1]
    now = (yield from asking(Request(reg.PULSE.address, len(values), values))).now
    over_ns = now + int((ms + 2 * line.timing.tick_ms) * MS)
    taken, result = (yield from asking(WATCHING._replace(not_before_ns=over_ns))).words
    known = taken != requests and result in tuple(PulseResult)
    return PulseResult(result) if known else PulseResult.NONE


class Outcome(StrEnum):
    UNTRIED = "untried"
    OPENED = "opened"  # by the PLC; nothing tells whether air came
    REFUSED = "refused"
    UNKNOWN = "unknown"  # asked for, with no answer


class Why(StrEnum):
    """A test has ended, or cannot begin."""

    DONE = "done"
    CANNOT = "cannot"
    BUSY = "busy"
    NOT_STOPPED = "not_stopped"
    ITEMS = "items"
    LINK = "link"
    STOPPED = "stopped"


class JetTest:
    def __init__(self, valves: Sequence[Signal], ended: Callable[["JetTest"], None]) -> None:
        self.outcomes = dict.fromkeys(valves, Outcome.UNTRIED)
        self.why: Why | None = None  # it has ended
        self.low_air = False
        self._ended = ended

    def end(self, why: Why) -> None:
        """No pulse is asked for after this."""
        if self.why is None:
            self.why = why
            self._ended(self)


class Tester:
    """A session's. It adds at most one short exchange to a poll, and never waits on the link."""

    def __init__(self, line: Line) -> None:
        self._line = line
        self._polled: PlcPolled | None = None  # while the link is up
        self._clear_mm: Mm = float("-inf")  # where the last item will have passed every jet
        self._test: JetTest | None = None
        self._script: Script[None] | None = None
        self._request: Request | None = None
        self._valve: Signal | None = None
        self._void: Request | None = None  # to be sent if the test ends with a pulse unanswered
        self._boot = self._tries = 0

    @property
    def busy(self) -> bool:
        return bool(self._test or self._void)

    @property
    def obstacle(self) -> Why | None:
        """The PLC forgets an item that is bound for the belt end before it has passed the jets."""
        if (polled := self._polled) is None:
            return Why.LINK
        if polled.flags & PlcFlag.PERMIT:
            return Why.NOT_STOPPED
        empty = polled.flags & PlcFlag.BELT_EMPTY and polled.belt_mm >= self._clear_mm
        return None if empty and polled.drained else Why.ITEMS

    def begin(self, test: JetTest) -> None:
        assert self._polled
        self._test, self._script = test, self._series(test, self._polled.now)
        self._request, self._tries = next(self._script), 0

    def end(self, why: Why) -> None:
        if self._test:
            self._test.end(why)

    def lost(self) -> None:
        self._polled = None
        self.end(Why.LINK)

    def restarted(self, boot: int) -> None:
        self._boot, self._clear_mm = boot, float("-inf")  # the count begins again
        self.lost()

    def polled(self, polled: PlcPolled) -> None:
        before, self._polled = self._polled, polled
        for entry in polled.entries:
            self._clear_mm = max(self._clear_mm, polled.belt_mm + self._ahead_mm(entry))
        if (test := self._test) is None:
            return
        test.low_air |= not test.why and bool(polled.flags & PlcFlag.LOW_AIR)
        if before and polled.now - before.now > self._line.heartbeat_ms * MS:
            test.end(Why.LINK)  # nobody expects air after such a silence
        elif why := self.obstacle:
            test.end(why)

    def turn(self) -> Script[None]:
        """Right after a poll. A failure abandons this, and the next turn repeats its request."""
        if self._test and self._tries >= TRIES:
            self.end(Why.LINK)
        if self._test and self._test.why:
            self._test = self._script = self._request = None
            self._tries = 0
        if self._void and not (self._request and self._request.values):
            self._tries += 1
            if self._tries <= TRIES:
                yield self._void
            self._void, self._tries = None, 0
        elif self._request and self._polled and self._request.not_before_ns <= self._polled.now:
            yield from self._exchange(self._request._replace(not_before_ns=0))

    def _exchange(self, request: Request) -> Script[None]:
        script, test = self._script, self._test
        assert script and test
        if request.values and self._valve:
            test.outcomes[self._valve] = Outcome.UNKNOWN
            # For 0 ms, which uses up its number, so that it is ignored if it turns up later.
            self._void = request._replace(values=[*request.values[:3], 0, 1])
        self._tries += 1
        reply = yield request
        self._void = None
        if test.why is None:
            self._tries, self._request = 0, script.send(reply)

    def _series(self, test: JetTest, now: HostNs) -> Script[None]:
        for valve in test.outcomes:
            reply = yield from _ask(WATCHING._replace(not_before_ns=now + APART_NS))
            self._valve, ms = valve, self._line.jets[valve.exit - 1].pulse_ms
            result = yield from pulse(self._line, _ask, self._boot, reply.words[0], valve, ms)
            if result is PulseResult.NONE:
                test.end(Why.LINK)
            else:
                opened = result is PulseResult.DONE
                test.outcomes[valve] = Outcome.OPENED if opened else Outcome.REFUSED
            now = reply.now + ms * MS
        test.end(Why.DONE)
        yield WATCHING  # never sent

    def _ahead_mm(self, entry: Born | Tail | Reported) -> Mm:
        line = self._line
        if not isinstance(entry, Reported):
            return line.clear_mm
        return 0.0 if entry.exit else line.clear_mm - line.commit_mm + line.max_length_mm


def _ask(request: Request) -> Script[Reply]:
    reply = yield request
    assert isinstance(reply, Reply)
    return reply
