"""The PC's side of the protocol, with no I/O: it says what to send, and reads the replies."""

from collections import deque
from collections.abc import Generator

from sorter.core.clock import PlcClockFit
from sorter.core.commands import LinkCommand, SendVerdicts, SetOutputs
from sorter.core.errors import BadInputError
from sorter.core.events import (
    Born,
    Event,
    LinkChanged,
    PlcFlag,
    PlcPolled,
    PlcRestarted,
    Reported,
    Tail,
)
from sorter.core.line import Line
from sorter.core.units import MS, DeviceNs, HostNs, Mm, Ticks, unwrap
from sorter.core.wire import COMMAND_WORDS, MAX_TICKS, SPARE_WORDS, STATUS_WORDS, frame_bytes
from sorter.plc import registers as reg
from sorter.plc.entries import parse
from sorter.plc.geometry import Geometry
from sorter.plc.pulsing import Tester, Why
from sorter.plc.registers import WORD, VerdictKind, word
from sorter.plc.requests import Reply, Request
from sorter.plc.status import Status

SETTLING_POLLS = 12  # for the clock fit, before any position is believed
QUIET_POLLS = 10
FAILURES_UNTIL_DOWN = 3
DISPUTES_UNTIL_LOST = 20
ACKNOWLEDGE_WORDS = 8
CONFIGURED = PlcFlag.CONFIGURED.value
ALONE, CHAINED, LANE = map(int, VerdictKind)


class StartOverError(Exception):
    """The reply cannot be trusted, or the PLC is not as it was."""


class PlaceLostError(BadInputError):
    """Ends the daemon: only a new run can take up the PLC's place, and journal its items truly."""


class Session:
    """Send `request`, then call `replied` or `failed`; repeat.

    After any failure no reply is believed until one echoes a new command's sequence number,
    which a late reply to an earlier request cannot do.
    """

    def __init__(self, line: Line) -> None:
        self._line, self.tester = line, Tester(line)
        self._geometry = Geometry.of(line).words()
        self._outputs = SetOutputs(False)
        self._verdicts: deque[SendVerdicts] = deque()
        self._in_post = 0  # how many of them the last command carried
        self._changed = False
        self._events: list[Event] = []
        self._up: bool | None = None
        self._failures = self._disputes = 0
        self._left_ns: HostNs | None = None  # the latest that the last reply can have begun
        self._suspect = False  # a reply was not what this PLC should have sent
        self._boot: int | None = None
        self._sequence = 0
        self._new_boot = False
        self._forget_plc()
        self._script = self._converse()
        self.request = next(self._script)

    def submit(self, command: LinkCommand) -> None:
        if isinstance(command, SendVerdicts):
            self._verdicts.append(command)
        else:
            self._outputs, self._changed = command, True
            if command.permit:
                self.tester.end(Why.NOT_STOPPED)

    def replied(self, reply: Reply) -> list[Event]:
        if self.request.values is None and len(reply.words) != self.request.size:
            return self.failed(reply.now, "a reply of the wrong length")
        byte_ns = self._line.timing.byte_ns
        wire_ns = byte_ns and frame_bytes(*self.request.shape)[1] * byte_ns
        try:
            self.request = self._script.send(reply)
            self._left_ns = reply.now - wire_ns
        except StartOverError as error:
            self._suspect = True
            return self.failed(reply.now, str(error))
        events, self._events = self._events, []
        return events

    def failed(self, now: HostNs, why: str) -> list[Event]:
        self._failures += 1
        self._left_ns = None
        if self._failures >= FAILURES_UNTIL_DOWN:
            self._announce(now, False, why)
        self._script = self._converse()
        self.request = next(self._script)
        events, self._events = self._events, []
        return events

    def _forget_plc(self) -> None:
        self._agreed = False
        self._clock = PlcClockFit()
        self._plc_ms: int | None = None
        self._heard_ns = self._written_ns = 0
        self._said = self._quiet = 0  # stream words in all, and polls since an item was born
        self._count: Ticks | None = None
        self._drained_count: Ticks | None = None  # None while the backlog is too old to place
        self._read = self._acknowledged = self._overflow = self._backlog = 0
        self._flow = 0.0  # stream words that have lately come from one poll to the next
        self._verdicts.clear()

    def _converse(self) -> Generator[Request, Reply, None]:
        # A lost frame alone needs no greeting, and each exchange saved keeps the belt in sight.
        if self._suspect or not self._agreed:
            yield from self._greet()
            self._suspect = False
        if not self._agreed:
            yield from self._agree()
        must_write = True
        while True:
            self._in_post = 0
            unacknowledged = (self._read - self._acknowledged) & WORD
            writes = (
                must_write or self._changed or bool(self._verdicts)
                or unacknowledged >= ACKNOWLEDGE_WORDS
                or self._heard_ns - self._written_ns > self._line.heartbeat_ms * MS // 4
            )  # fmt: skip
            if writes:
                yield self._command()
                unacknowledged = 0
            spare = SPARE_WORDS * self._line.lanes + int(self._flow)
            wanted = unacknowledged + self._backlog + spare
            count = min(STATUS_WORDS + wanted, self._line.timing.most_registers)
            reply = yield Request(reg.STATUS.address, count, None, not self._backlog)
            self._polled(self._status(reply), reply)
            must_write = False
            if self.tester.busy:
                yield from self.tester.turn()

    def _greet(self) -> Generator[Request, Reply, None]:
        """Learn the boot count, and prove it fresh if it is news."""
        reply = yield Request(reg.STATUS.address, STATUS_WORDS, None, True)
        status = Status._make(reply.words)
        if why := status.why_foreign:
            raise StartOverError(why)
        if self._boot is None:
            self._sequence = status.echo
            self._new_boot |= not status.echo
        if self._known(status):
            return
        self._sequence = self._sequence % WORD + 1
        greeting = [status.boot, self._sequence, status.position, 0]
        yield Request(reg.COMMAND.address, len(greeting), greeting)
        reply = yield Request(reg.STATUS.address, STATUS_WORDS)
        fresh = Status._make(reply.words)
        if (fresh.boot, fresh.echo) != (status.boot, self._sequence):
            raise StartOverError("the PLC does not take commands")
        if self._known(fresh):
            return
        if self._agreed:
            self._announce(reply.now, False, "the PLC restarted")
            self._events.append(PlcRestarted(reply.now))
        self._forget_plc()
        self._boot = fresh.boot
        self.tester.restarted(fresh.boot)
        self._read = self._acknowledged = fresh.position

    def _known(self, status: Status) -> bool:
        """A PLC that has lost its memory may repeat a boot count, but then has no geometry."""
        return status.boot == self._boot and bool(status.version & CONFIGURED)

    def _agree(self) -> Generator[Request, Reply, None]:
        """Write the geometry unless the PLC has it, read it back, and settle the clock fit."""
        if not self._clock.observations:  # or a lost frame would cost all of this again
            yield from self._give_geometry()
        yield self._command()
        while self._clock.observations < SETTLING_POLLS:
            reply = yield Request(reg.STATUS.address, STATUS_WORDS, None, True)
            self._sampled_ns(self._status(reply), reply)
        self._agreed = True

    def _give_geometry(self) -> Generator[Request, Reply, None]:
        read_back = Request(reg.ACTIVE_GEOMETRY.address, len(self._geometry))
        if (yield read_back).words == self._geometry:
            return
        yield Request(reg.GEOMETRY.address, len(self._geometry), self._geometry)
        yield self._command(reg.APPLY_GEOMETRY)
        if (yield read_back).words != self._geometry:
            status = self._status((yield Request(reg.STATUS.address, STATUS_WORDS)))
            raise StartOverError(status.why_no_geometry)

    def _command(self, control: int = 0) -> Request:
        words: list[int] = []
        lane = self._in_post = 0
        for verdicts in self._verdicts:
            if COMMAND_WORDS + len(words) + len(verdicts.tags) >= self._line.timing.most_registers:
                break
            if verdicts.lane != lane:
                lane = verdicts.lane
                words.append(word(LANE, 0, lane))
            kind = ALONE
            for tag in verdicts.tags:
                words.append(word(kind, verdicts.exit, tag))
                kind = CHAINED
            self._in_post += 1
        self._sequence = self._sequence % WORD + 1
        self._acknowledged, self._written_ns, self._changed = self._read, self._heard_ns, False
        on = self._outputs
        control |= len(words) | reg.LAMP * on.lamp | reg.SHUTTER * on.shutter | reg.TILE * on.tile
        control |= reg.PERMIT * (on.permit and self._agreed)
        values = [self._boot or 0, self._sequence, self._read, control, *words]
        return Request(reg.COMMAND.address, len(values), values)

    def _status(self, reply: Reply) -> Status:
        status = Status._make(reply.words[:STATUS_WORDS])
        if status.boot != self._boot or (self._agreed and not self._known(status)):
            raise StartOverError("the PLC restarted")
        disputed = status.echo == self._sequence and status.position != self._acknowledged
        self._disputes = self._disputes + 1 if disputed else 0
        if self._disputes >= DISPUTES_UNTIL_LOST:
            raise PlaceLostError(
                "the PLC keeps disputing which of its reports have been read: a damaged reply "
                "passed its checksum, or there is a second master on the bus"
            )
        if disputed or status.echo != self._sequence:
            raise StartOverError("a stale reply, or a second master on the bus")
        return status

    def _sampled_ns(self, status: Status, reply: Reply) -> HostNs:
        elapsed_ms = (reply.arrived_ns - self._heard_ns) // MS
        known = self._plc_ms
        self._plc_ms = unwrap(status.clock, 0 if known is None else known + elapsed_ms, 16)
        self._heard_ns = reply.arrived_ns
        plc_ns = DeviceNs(self._plc_ms * MS)
        # Clock and count date from the PLC's last tick, up to 1 ms before the request.
        earliest = reply.arrived_ns - MS
        self._clock.observe(plc_ns, earliest, reply.now)
        said, self._said = self._said, status.position + status.waiting
        self._quiet = self._quiet + 1 if (self._said - said) & WORD <= 1 else 0
        if status.answered and self._left_ns is not None:
            answered_ns = DeviceNs(unwrap(status.answered, self._plc_ms, 16) * MS)
            self._clock.observe_reply(answered_ns, self._left_ns, self._quiet >= QUIET_POLLS)
        return min(self._clock.to_host(plc_ns), reply.now)

    def _polled(self, status: Status, reply: Reply) -> None:
        low = status.count_high << 16 | status.count_low
        count = self._count = Ticks(
            low if self._count is None else unwrap(low, self._count, reg.COUNT_BITS)
        )
        lost, self._overflow = (status.overflow - self._overflow) & WORD, status.overflow
        if lost or (self._drained_count is not None and count - self._drained_count > MAX_TICKS):
            self._drained_count = None
        skip = (self._read - status.position) & WORD
        entries: tuple[Born | Tail | Reported, ...] = ()
        unread, used = status.waiting - skip, 0
        if unread > 0:
            words = reply.words[STATUS_WORDS + skip : STATUS_WORDS + status.waiting]
            place = None if self._drained_count is None else self._edge_mm
            found, used = parse(words, self._line.lanes, len(self._line.jets), place)
            entries = tuple(found)
            self._read = (self._read + used) & WORD
        # Under nought only after a wrong count, which must not shrink the polls for good.
        new = min(unread - self._backlog, reg.STREAM_WINDOW) if unread > self._backlog else 0
        self._flow += (new - self._flow) / 4
        self._backlog = unread - used if unread > used else 0
        if not self._backlog:
            self._drained_count = count
        delivered: tuple[tuple[int, int], ...] = ()
        if self._in_post:
            posted = [self._verdicts.popleft() for _ in range(self._in_post)]
            delivered = tuple([(sent.lane, tag) for sent in posted for tag in sent.tags])
        self._failures = 0
        if not self._up:
            self._announce(reply.now, True, "")
        polled = PlcPolled(
            reply.now, self._sampled_ns(status, reply), count / self._line.ticks_per_mm,
            status.version & 0xFF, entries, not self._backlog, lost, delivered, status.full,
        )  # fmt: skip
        self._events.append(polled)
        self.tester.polled(polled)

    def _edge_mm(self, low: int) -> Mm:
        # An edge is behind the count, or a little ahead of it after a roll-back.
        near = (self._count or 0) - MAX_TICKS // 2
        return unwrap(low, near, 16) / self._line.ticks_per_mm

    def _announce(self, now: HostNs, up: bool, why: str) -> None:
        if not up:
            # Tags come round again, so a verdict must not wait out a long outage.
            self._verdicts.clear()
            self._clock.doubt_way()
            self.tester.lost()
        if up != self._up:
            self._up = up
            self._events.append(LinkChanged(now, up, why, self._boot, self._new_boot))
