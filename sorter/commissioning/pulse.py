"""Works one output for a moment, so that its wiring can be checked."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from sorter.commissioning.console import Console, require_free_module, require_own_plc, watched
from sorter.commissioning.conversation import PlcError, ask, converse, exchange
from sorter.commissioning.site import Site
from sorter.config.toml_file import one_of
from sorter.core import signals
from sorter.core.errors import BadInputError, mistake
from sorter.core.events import LinkChanged, PlcFlag
from sorter.core.line import Line
from sorter.core.signals import LAMP, SHUTTER, TILE, Kind, Signal
from sorter.core.units import MS, SECOND, HostNs
from sorter.core.wire import STATUS_WORDS
from sorter.daemon.links import module_of, pc_inputs_of
from sorter.daemon.pc_inputs import sampling
from sorter.plc import registers as reg
from sorter.plc.pulsing import pulse
from sorter.plc.registers import PulseResult
from sorter.plc.requests import Area, Ask, Reply, Request, Script
from sorter.plc.soft import SoftPlc
from sorter.plc.soft_inputs import Module, PcInputs
from sorter.plc.status import Status

SWITCHES = {LAMP: reg.LAMP, SHUTTER: reg.SHUTTER, TILE: reg.TILE}
SWITCHED_MS, MOST_SWITCHED_MS = 2000, 60_000
SETTLE_MS = 100
DARK_MS = 1000  # before and after the lamp's turn, as it is on while there is no PC
START_WITHIN_NS = 5 * SECOND
LIGHTING = ~(PlcFlag.CONFIGURED | PlcFlag.PERMIT | PlcFlag.BELT_EMPTY)
REFUSALS = {
    PulseResult.NONE: "it did not take the request",
    PulseResult.PERMIT_ON: "the feeder permit is on, so another program is running this line",
    PulseResult.NOT_EMPTY: "it is tracking an item, or an eye is blocked; run the belt until empty",
    PulseResult.UNFIT: "the valve is still open, or is not to stay on for so long",
}


class Order(NamedTuple):
    signal: Signal
    ms: int
    keep: Callable[[], bool] = bool  # asked once a switch has been on for `ms`, again and again


def order_of(site: Site, output: str, lane: int, ms: int | None) -> Order:
    require_own_plc(site)
    line = site.line
    known = {s.kind.value: s for s in signals.outputs(line) if s in SWITCHES}
    known |= {jet.name: Signal(Kind.VALVE, lane - 1, n) for n, jet in enumerate(line.jets, 1)}
    if output not in known:
        raise BadInputError(mistake(site.path, "EXIT", output, one_of(known)))
    if not 1 <= lane <= line.lanes:
        raise BadInputError(mistake(site.path, "--lane", lane, f"must be from 1 to {line.lanes}"))
    signal, usual, most, why = known[output], SWITCHED_MS + line.plant.move_ms, MOST_SWITCHED_MS, ""
    if signal.exit:
        usual, most = line.jets[signal.exit - 1].pulse_ms, line.jets[signal.exit - 1].max_on_ms
        why = ", the exit's max_on_ms" + " less the jitter and watchdog" * bool(
            site.station.soft_plc
        )
    if not 1 <= (ms := usual if ms is None else ms) <= most:
        raise BadInputError(mistake(site.path, "--ms", ms, f"must be from 1 to {most}{why}"))
    return Order(signal, ms)


def work(site: Site, order: Order) -> str:
    """Gives what the PLC did, or raises `PlcError`."""
    plc, soft = site.station.plc, site.station.soft_plc
    if soft is None:
        return converse(plc, by_plc(site.line, order))
    with sampling(site.station, pc := pc_inputs_of(soft)):
        return converse(plc, by_module(site.line, module_of(soft), pc, order))


@contextmanager
def holding(site: Site, cover: Signal) -> Iterator[None]:
    """With the shutter or the tile in place throughout. Raises `PlcError`."""
    moved, done = threading.Event(), threading.Event()

    def keep() -> bool:
        moved.set()
        return not done.is_set()

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(work, site, Order(cover, site.line.plant.move_ms + SETTLE_MS, keep))
        try:
            while not moved.wait(0.05):
                if job.done():
                    job.result()
            yield
        finally:
            done.set()
        job.result()


def by_plc(line: Line, order: Order) -> Script[str]:
    console = Console(line)
    yield from console.listen()
    yield from console.give_geometry(exactly=True)
    if order.signal.exit:
        return (yield from _pulse(line, ask, order))
    dark = [(False, DARK_MS)] * (order.signal == LAMP)
    for on, ms in [*dark, (True, order.ms), *dark]:
        status, end_ns = (yield from console.status()), console.now + ms * MS
        while console.now < end_ns or (on and order.keep()):
            if not (yield from console.command(SWITCHES[order.signal] * on)):
                raise PlcError("the PLC restarted")
            status = yield from console.status(starts_cycle=True)
    yield from console.command()
    if order.signal == LAMP and (flags := PlcFlag(status.version & LIGHTING)):
        raise PlcError(f"the PLC keeps the lamp on for its own alarm: {str(flags.name).lower()}")
    return f"The PLC switched it on for {order.ms} ms, and off again."


def by_module(line: Line, module: Module, pc: PcInputs | None, order: Order) -> Script[str]:
    yield from require_free_module(line, module)
    if order.signal.exit:
        running = _Running(SoftPlc(line, module, 0, pc))
        yield from running.start()
        return (yield from _pulse(line, running.ask, order))
    for register, value in module.setup:
        yield from ask(Request(register, 1, [value]))
    levels = [int(signal == order.signal) for signal in signals.outputs(line)]
    on = Request(module.first_coil, len(levels), levels, True, Area.COILS)
    end_ns = (yield from ask(on)).now + order.ms * MS
    while (yield from ask(on)).now < end_ns or order.keep():  # or the watchdog would drop it
        pass
    yield from ask(on._replace(values=[0] * len(levels)))
    return f"The I/O module switched it on for {order.ms} ms, and off again."


def _pulse(line: Line, asking: Ask, order: Order) -> Script[str]:
    reading = Request(reg.STATUS.address, STATUS_WORDS)
    requests, _ = yield from watched(asking)
    before = Status._make((yield from asking(reading)).words)
    try:
        result = yield from pulse(line, asking, before.boot, requests, order.signal, order.ms)
        if Status._make((yield from asking(reading)).words).boot != before.boot:
            raise PlcError("the PLC restarted")
    except PlcError as error:
        raise PlcError(f"it is not known whether the valve opened: {error}") from None
    if result != PulseResult.DONE:
        raise PlcError(f"the PLC refused: {REFUSALS[result]}")
    low_air = before.version & PlcFlag.LOW_AIR
    return f"The PLC opened it for {order.ms} ms." + " The pressure switch is off." * bool(low_air)


class _Running:
    """The daemon's own soft PLC, so that no valve opens until the module's watchdog is proved."""

    def __init__(self, talk: SoftPlc) -> None:
        self.now: HostNs = 0
        self._talk, self._why = talk, "the soft PLC does not start"

    def start(self) -> Script[None]:
        yield from self._exchange()
        give_up_ns = self.now + START_WITHIN_NS
        while self._talk.plc is None:
            if self.now > give_up_ns:
                raise PlcError(self._why)
            yield from self._exchange()

    def ask(self, request: Request) -> Script[Reply]:
        while plc := self._talk.plc:
            if self._talk.request.starts_cycle and self.now >= request.not_before_ns:
                return Reply(plc.serve(*request[:3]) or [], self.now, self.now)
            yield from self._exchange()
        yield from self._exchange()  # which shuts the valves
        raise PlcError(self._why)

    def _exchange(self) -> Script[None]:
        events, self.now = yield from exchange(self._talk)
        for event in events:
            if isinstance(event, LinkChanged) and not event.up:
                self._why = event.detail
