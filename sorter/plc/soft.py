"""The soft PLC: the Python PLC on the PC itself, with a Modbus I/O module for its wires."""

from sorter.core import signals
from sorter.core.commands import LinkCommand, SetOutputs
from sorter.core.events import Event, LinkChanged, PlcRestarted
from sorter.core.line import Line
from sorter.core.signals import LAMP, PERMIT, Signal
from sorter.core.units import MS, HostNs
from sorter.core.wire import WATCHDOG_SLACK
from sorter.plc.geometry import Geometry
from sorter.plc.machine import Plc
from sorter.plc.pulsing import Tester
from sorter.plc.requests import Area, Failure, Reply, Request, Script
from sorter.plc.session import FAILURES_UNTIL_DOWN, StartOverError
from sorter.plc.soft_inputs import Inputs, Module, PcInputError, PcInputs
from sorter.plc.soft_parts import Encoder, Pulses, Register

PROOF_TRIES = 5
RETRY_PROOF_NS = 500 * MS
RETRY_INPUT_NS = 100 * MS
STARTS_BITS = 20  # of a boot count, so that no later run can repeat one of this run's


class _UnansweredError(StartOverError):
    """An exchange failed where it is not repeated."""


class SoftPlc:
    """Whenever the PC or the bus is later than stated, the PLC starts afresh.

    The items on the belt are then journalled as unknown, as after any restart.
    """

    def __init__(self, line: Line, module: Module, boot: int, pc: PcInputs | None = None) -> None:
        self.pc, self._line, self._module = pc, line, module
        self._inputs, self._outputs = Inputs(line, module, pc), signals.outputs(line)
        self._tick_ns = int(line.timing.tick_ms * MS)
        self._trips_by_ns = int(WATCHDOG_SLACK * module.watchdog_ms * MS) + line.cycle_ns
        self._boot = boot << STARTS_BITS
        self._wanted = SetOutputs(False)
        self._register: Register | None = None  # while it sorts
        self._told = ""  # why it does not
        self._lit: set[Signal] = set()  # as the module last acknowledged
        self._events: list[Event] = []
        self._retry_ns = self._due_ns = self._failures = 0
        self._script = self._converse()
        self.request = next(self._script)

    @property
    def plc(self) -> Plc | None:
        """While it runs. Work it only before a request that starts a cycle."""
        return self._register.plc if self._register else None

    @property
    def tester(self) -> Tester | None:
        return self._register.session.tester if self._register else None

    def submit(self, command: LinkCommand) -> None:
        if isinstance(command, SetOutputs):
            self._wanted = command
        if self._register:
            self._register.session.submit(command)

    def replied(self, reply: Reply) -> list[Event]:
        return self._resume(reply)

    def failed(self, now: HostNs, why: str) -> list[Event]:
        return self._resume(Failure(now, why))

    def _resume(self, outcome: Reply | Failure) -> list[Event]:
        try:
            self.request = self._script.send(outcome)
        except StartOverError as error:
            self._give_up(outcome.now, error)
        events, self._events = self._events, []
        return events

    def _give_up(self, now: HostNs, error: StartOverError) -> None:
        # While it starts, a lost frame or two are no news.
        passing = isinstance(error, _UnansweredError) and not self._register
        self._failures = (self._failures + 1) * passing
        if str(error) != self._told and not 0 < self._failures < FAILURES_UNTIL_DOWN:
            self._told = str(error)
            self._events.append(LinkChanged(now, False, self._told, self._boot))
        if self._register:
            self._register.session.tester.lost()
            self._events.append(PlcRestarted(now))
        elif isinstance(error, PcInputError):  # once it sorts, the valves must be shut at once
            self._retry_ns = now + RETRY_INPUT_NS
        self._register = None
        self._inputs = Inputs(self._line, self._module, self.pc)
        self._script = self._converse()
        self.request = next(self._script)

    def _converse(self) -> Script[None]:
        off = yield self._write(set())._replace(not_before_ns=self._retry_ns)
        # A tripped module may refuse until it is set up. But a valve may be open, and any request
        # would feed the watchdog.
        yield from self._set_up(off.now + self._trips_by_ns * isinstance(off, Failure))
        encoder = None
        if self._inputs.counted or self.pc:
            # Before the proof, so that a belt that is too fast never gets a permit.
            first = yield from self._inputs.look(_ask)
            encoder = Encoder(self._line, first) if self._inputs.counted else None
        yield from self._prove_watchdog()
        yield from self._set_up()  # some modules stay tripped until they are told otherwise
        self._due_ns = (yield from _ask(self._write(set()))).arrived_ns + self._tick_ns
        self._lit = set()
        yield from self._sort(encoder)

    def _sort(self, encoder: Encoder | None) -> Script[None]:
        pulses = Pulses(self._line)
        plc = Plc(pulses.asked.__setitem__, kept=Geometry.of(self._line))
        levels: list[int] = []
        while True:
            look = yield from self._inputs.look(self._in_time)
            if encoder:
                encoder.read(look)
            for index, level in enumerate(look.levels):
                if not levels or level != levels[index]:
                    plc.sense(self._inputs.signals[index], bool(level))
            levels, now = look.levels, look.counted_ns
            plc.step(now // MS, encoder.count if encoder else 0)
            if plc.boot != 1:
                raise StartOverError("the belt ran backwards by over belt.max_roll_back_mm")
            if resting := pulses.must_rest(now):
                yield from self._set(self._lit - resting)
                pulses.shut(resting)
            on = pulses.on(now)
            lamps = {signal for signal, lit in ((PERMIT, plc.permit), (LAMP, plc.lamp)) if lit}
            earliest_ns, written = yield from self._set(on | lamps | plc.covers, look.done_ns)
            pulses.written(on, earliest_ns, written)
            self._due_ns = look.began_ns + self._tick_ns
            if self._register is None:
                self._boot, self._told = self._boot + 1, ""
                self._register = Register(self._line, plc, self._wanted, now)
                self._events.append(LinkChanged(written, True, "", self._boot))
            self._events += self._register.poll(now, written, on)

    def _set(self, on: set[Signal], now: HostNs = 0) -> Script[tuple[HostNs, HostNs]]:
        """The earliest and the latest that the outputs can have changed."""
        outcome = yield (request := self._write(on))
        self._require_in_time(outcome)
        if isinstance(outcome, Reply):
            now = outcome.arrived_ns
        else:
            yield from self._require_unharmed(on)
            outcome = yield from self._in_time(request, on)
        self._lit = on
        return now, outcome.now

    def _in_time(self, request: Request, maybe_on: set[Signal] | None = None) -> Script[Reply]:
        """A lost frame is made good out of the jitter."""
        while True:
            outcome = yield request
            self._require_in_time(outcome)
            if isinstance(outcome, Reply):
                return outcome
            yield from self._require_unharmed(self._lit if maybe_on is None else maybe_on)

    def _require_unharmed(self, maybe_on: set[Signal]) -> Script[None]:
        """A module that restarted has dropped its outputs, and may have forgotten its watchdog.

        This request is of another shape, too, so after it no late reply can pass for a fresh one.
        """
        coils = Request(self._module.first_coil, len(self._outputs), area=Area.COILS)
        while isinstance(outcome := (yield coils), Failure):
            self._require_in_time(outcome)
        self._require_in_time(outcome)
        if outcome.words not in (self._write(self._lit).values, self._write(maybe_on).values):
            raise StartOverError("the I/O module dropped its outputs; check its supply")
        if not any(outcome.words):
            yield from self._set_up()  # there is no telling

    def _require_in_time(self, outcome: Reply | Failure) -> None:
        if outcome.now <= self._due_ns:
            return
        if isinstance(outcome, Failure):
            raise StartOverError(outcome.why)
        late, ms = self._inputs.late or "the PC or the bus", (outcome.now - self._due_ns) / MS
        raise StartOverError(f"{late} was {ms:.0f} ms later than soft_plc.jitter_ms allows")

    def _prove_watchdog(self) -> Script[None]:
        """Light the lamp and fall silent: a module that leaves it on would leave a valve on."""
        stated_ms = self._module.watchdog_ms
        stated_ns = stated_ms * MS
        why = "the PC is too late to time the I/O module's watchdog; take load off it"
        for _ in range(PROOF_TRIES):
            # No silence within a cycle is as long as this one, so it must not trip.
            lit, short_ns, now = yield from self._after_silence(self._tick_ns - self._line.cycle_ns)
            if not lit and short_ns < stated_ns:
                why = (
                    f"the I/O module's outputs do not come on, or drop in under {stated_ms} ms; "
                    "check its watchdog's time, soft_plc.first_coil and soft_plc.setup"
                )
                break
            if lit:
                wait_ns = int(stated_ns * (1 + WATCHDOG_SLACK) / 2)
                lit, long_ns, now = yield from self._after_silence(wait_ns)
                if lit:
                    why = (
                        f"the I/O module's watchdog did not turn an output off in {stated_ms} ms; "
                        "check its settings and soft_plc.setup"
                    )
                    break
                if long_ns <= self._trips_by_ns:  # or a slower watchdog would have passed too
                    return
            yield from self._set_up()
        self._retry_ns = now + RETRY_PROOF_NS
        raise StartOverError(why)

    def _after_silence(self, wait_ns: int) -> Script[tuple[bool, int, HostNs]]:
        """Whether the lamp is still on, the longest that the silence can have been, and its end."""
        written = yield from _ask(self._write({LAMP}))
        lamp = Request(self._module.first_coil + self._outputs.index(LAMP), 1, area=Area.COILS)
        read = yield from _ask(lamp._replace(not_before_ns=written.now + wait_ns))
        return read.words == [1], read.now - written.arrived_ns, read.now

    def _set_up(self, not_before_ns: HostNs = 0) -> Script[None]:
        for register, value in self._module.setup:
            yield from _ask(Request(register, 1, [value], not_before_ns=not_before_ns))

    def _write(self, on: set[Signal]) -> Request:
        levels = [int(signal in on) for signal in self._outputs]
        return Request(self._module.first_coil, len(levels), levels, area=Area.COILS)


def _ask(request: Request) -> Script[Reply]:
    outcome = yield request
    if isinstance(outcome, Failure):
        raise _UnansweredError(outcome.why)
    return outcome
