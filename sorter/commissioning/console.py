"""Works the PLC of a line that is not sorting. Nothing here can give the feeder permit."""

from sorter.commissioning.conversation import TRIES, PlcError, ask
from sorter.commissioning.site import Site
from sorter.core import signals
from sorter.core.errors import BadInputError, mistake
from sorter.core.events import PlcFlag
from sorter.core.line import Line
from sorter.core.units import MS, HostNs
from sorter.core.wire import STATUS_WORDS, WATCHDOG_SLACK
from sorter.plc import registers as reg
from sorter.plc.geometry import Geometry
from sorter.plc.requests import Area, Ask, Request, Script
from sorter.plc.soft_inputs import Module
from sorter.plc.status import Status

IN_USE = "another program is running this line; stop it first"


def require_own_plc(site: Site) -> None:
    if site.station.bench:
        raise BadInputError(f"{site.path}: a bench has no PLC")
    if (program := site.station.plc.program) == "mailbox":
        why = "the plant's own program has the inputs and the jets; try them from its status chart"
        raise BadInputError(mistake(site.path, "plc.program", program, why))


def require_free_module(line: Line, module: Module) -> Script[None]:
    """Before anything is written. Only another master can keep an output on through a silence."""
    coils = Request(module.first_coil, len(signals.outputs(line)), area=Area.COILS)
    read = yield from ask(coils)
    if any(read.words):
        silence_ns = int(2 * WATCHDOG_SLACK * module.watchdog_ms * MS) + line.cycle_ns
        if any((yield from ask(coils._replace(not_before_ns=read.now + silence_ns))).words):
            raise PlcError(
                f"the I/O module's outputs stay on: its watchdog is not set up, or {IN_USE}"
            )


def watched(asking: Ask, inputs: int = 0) -> Script[list[int]]:
    size = min(2 + (inputs + 15) // 16, reg.WATCH_WORDS)
    words = (yield from asking(Request(reg.WATCH.address, size))).words
    if words[1] not in tuple(reg.PulseResult):
        raise PlcError("the PLC's program is too old; run `sorter commission plc-program` again")
    return words


class Console:
    def __init__(self, line: Line, asking: Ask = ask) -> None:
        self.now: HostNs = 0
        self.stream: list[int] = []  # as far as the last read went
        self._line, self._ask = line, asking
        self._last: Status | None = None

    def status(
        self, words: int = 0, starts_cycle: bool = False, after_ns: HostNs = 0
    ) -> Script[Status]:
        """Refuses a PLC that anyone else has given a command since the last read."""
        request = Request(reg.STATUS.address, STATUS_WORDS + words, None, starts_cycle)
        reply = yield from self._ask(request._replace(not_before_ns=after_ns))
        status, last = Status._make(reply.words[:STATUS_WORDS]), self._last
        if why := status.why_foreign:
            raise PlcError(why)
        commanded = last and last.boot == status.boot and status.echo not in (0, last.echo)
        if commanded or status.version & PlcFlag.PERMIT:
            raise PlcError(IN_USE)
        self.now, self.stream, self._last = reply.now, reply.words[STATUS_WORDS:], status
        return status

    def listen(self) -> Script[None]:
        """Before any command, which would take a running daemon's permit and reports from it."""
        yield from self.status()
        yield from self.status(after_ns=self.now + self._line.heartbeat_ms * MS // 2)

    def command(self, control: int = 0, read: int = 0) -> Script[bool]:
        """Acknowledges `read` words. False if the PLC has restarted since the last status.

        It puts the sequence number back, for the next daemon: 0 tells that one that the PLC does
        not remember every item, and it records a gap.
        """
        assert self._last and not control & reg.PERMIT
        before = self._last
        for sequence, position in (
            (before.echo % reg.WORD + 1, before.position),
            (0 if read else before.echo, before.position + read & reg.WORD),
        ):
            values = [before.boot, sequence, position, control]
            yield from self._ask(Request(reg.COMMAND.address, len(values), values))
            self._last = before._replace(echo=sequence)
            status = yield from self.status()
            if (status.boot, status.echo) != (before.boot, sequence):
                return False
        return True

    def give_geometry(self, exactly: bool) -> Script[None]:
        """Unless `exactly`, the PLC may keep an older one that is for the same wiring."""
        wanted = Geometry.of(self._line).words()
        read_back = Request(reg.ACTIVE_GEOMETRY.address, len(wanted))
        for _ in range(TRIES):
            if (found := (yield from self._ask(read_back)).words) == wanted:
                return
            yield from self._ask(Request(reg.GEOMETRY.address, len(wanted), wanted))
            yield from self.status()
            yield from self.command(reg.APPLY_GEOMETRY)
        if exactly or found[: len(reg.BUILT_FIELDS)] != wanted[: len(reg.BUILT_FIELDS)]:
            raise PlcError((yield from self.status()).why_no_geometry)
