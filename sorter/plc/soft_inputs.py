"""A soft PLC's look at its inputs: the I/O module's, and those that are wired to the PC."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sorter.core import signals
from sorter.core.line import Line
from sorter.core.signals import Kind, Signal
from sorter.core.units import MS, SECOND, HostNs
from sorter.plc.requests import Area, Ask, Reply, Request, Script
from sorter.plc.session import StartOverError

HUNG_NS = SECOND  # while it sorts, the tick runs out long before this


class Module(NamedTuple):
    first_input: int
    first_coil: int
    counter_register: int | None
    watchdog_ms: int
    setup: Sequence[Sequence[int]]  # holding registers and their values, which arm the watchdog


class Sample(NamedTuple):
    taken_ns: HostNs  # none of it is older
    done_ns: HostNs
    blocked: tuple[bool, ...]  # each lane's eye
    ticks: int
    failures: int = 0  # before it, each of which has broken the count off


@dataclass
class PcInputs:
    """A thread keeps this up to date, as a USB adapter blocks while it is asked."""

    eyes: bool  # whether they are among them
    latest: Sample | None = None  # None while an input does not work
    failure: str = ""  # the last
    asking: str = ""  # the input that the thread is waiting for


class PcInputError(StartOverError):
    pass


class Look(NamedTuple):
    began_ns: HostNs
    levels: list[int]  # of `Inputs.signals`
    ticks: int  # 32 bits; 0 with no encoder
    counted_ns: HostNs  # the count, or the levels, date from between this and `done_ns`
    done_ns: HostNs


def on_module(line: Line, pc_eyes: bool) -> list[Signal]:
    return [s for s in signals.inputs(line) if not (pc_eyes and s.kind is Kind.EYE)]


class Inputs:
    """For one start of the PLC."""

    def __init__(self, line: Line, module: Module, pc: PcInputs | None) -> None:
        wired = on_module(line, bool(pc and pc.eyes))
        self.signals = wired + [s for s in signals.inputs(line) if s not in wired]
        self.counted = not line.estimated
        self.late = ""  # the PC's input that this look has had to wait for
        self._pc, self._wired = pc, len(wired)
        self._failures: int | None = None
        # A module with no inputs is still read, to pace the cycle.
        self._looking = (
            Request(module.first_input, len(wired), None, True, Area.INPUTS)
            if wired
            else Request(module.first_coil, 1, None, True, Area.COILS)
        )
        counter = module.counter_register if self.counted else None
        self._counting = None if counter is None else Request(counter, 2, area=Area.INPUT_REGISTERS)

    def look(self, ask: Ask) -> Script[Look]:
        read = yield from ask(self._looking)
        look = Look(read.arrived_ns, read.words[: self._wired], 0, read.arrived_ns, read.now)
        if self._pc:
            sample = yield from self._sample(self._pc, read, ask)
            levels = [*look.levels, *sample.blocked]
            look = Look(look.began_ns, levels, sample.ticks, sample.taken_ns, sample.done_ns)
        if self._counting:
            (high, low), arrived_ns, now = yield from ask(self._counting)
            look = Look(look.began_ns, look.levels, high << 16 | low, arrived_ns, now)
        return look

    def _sample(self, pc: PcInputs, read: Reply, ask: Ask) -> Script[Sample]:
        """One from after this look began, so that it is as fresh as the module's inputs."""
        now = read.now
        while not (sample := pc.latest) or sample.taken_ns < read.arrived_ns:
            if not sample and pc.failure:
                raise PcInputError(pc.failure)
            self.late = pc.asking
            if now - read.arrived_ns > HUNG_NS:
                raise PcInputError(f"{self.late or 'an input on the PC'} does not answer")
            waiting = self._looking._replace(starts_cycle=False, not_before_ns=now + MS)
            now = (yield from ask(waiting)).now
        if self._failures not in (None, sample.failures):
            raise PcInputError(pc.failure)
        self._failures, self.late = sample.failures, ""
        return sample
