"""Watches a line's inputs, its belt and its items' lengths."""

from collections import deque
from collections.abc import Callable
from typing import Any

from sorter.commissioning.console import Console, require_free_module, require_own_plc, watched
from sorter.commissioning.conversation import PlcError, ask, converse
from sorter.commissioning.site import Site
from sorter.core import signals
from sorter.core.errors import BadInputError, mistake
from sorter.core.events import Born, Tail
from sorter.core.line import Line
from sorter.core.units import MS, SECOND, HostNs, unwrap
from sorter.core.wire import SPARE_WORDS, STATUS_WORDS
from sorter.daemon.links import module_of, pc_inputs_of
from sorter.daemon.pc_inputs import sampling
from sorter.plc import registers as reg
from sorter.plc.entries import parse
from sorter.plc.geometry import Geometry
from sorter.plc.machine import Plc
from sorter.plc.requests import Ask, Reply, Request, Script
from sorter.plc.soft_inputs import Inputs, Module, PcInputError, PcInputs

SPEED_OVER_NS = SECOND
MOST_INPUTS = 16 * (reg.WATCH_WORDS - 2)
MOST_SECONDS = 86_400
MOST_ITEMS = 10_000  # in the report: the last so many


class Watch:
    """Says each change as it is found, and keeps a report."""

    def __init__(self, line: Line, say: Callable[[str], None]) -> None:
        self._line, self._say = line, say
        self._names = [signals.named(line, s) for s in signals.inputs(line)[:MOST_INPUTS]]
        self._inputs: dict[str, dict[str, Any]] = {}
        self._belt: dict[str, Any] = {"counting": line.counting}
        self._items: deque[dict[str, Any]] = deque(maxlen=MOST_ITEMS)
        self._leads: dict[int, float] = {}  # by lane, of an item that is too long
        self._start_ns = self._now = self._first_count = 0
        self._since: tuple[HostNs, int] | None = None  # when the speed was last found, and where

    @property
    def report(self) -> dict[str, Any]:
        return {"inputs": self._inputs, "belt": self._belt, "items": list(self._items)}

    def run(self, site: Site, seconds: float) -> None:
        if not 0 < seconds <= MOST_SECONDS:
            allowed = f"must be above 0, and at most {MOST_SECONDS}"
            raise BadInputError(mistake("inputs", "--seconds", seconds, allowed))
        require_own_plc(site)
        site.claim()
        plc, soft = site.station.plc, site.station.soft_plc
        if soft is None:
            return converse(plc, self.by_plc(seconds))
        with sampling(site.station, pc := pc_inputs_of(soft)):
            return converse(plc, self.by_module(module_of(soft), pc, seconds))

    def by_plc(self, seconds: float) -> Script[None]:
        """Not by a `Session`, which never settles while a backward count restarts the PLC."""
        console = Console(self._line)
        yield from console.listen()
        yield from console.give_geometry(exactly=False)
        if backlog := (yield from console.status()).waiting:
            yield from console.command(read=backlog)
        yield from self._follow(console, ask, seconds)

    def by_module(self, module: Module, pc: PcInputs | None, seconds: float) -> Script[None]:
        yield from require_free_module(self._line, module)
        asking = _Unwired(self._line, Inputs(self._line, module, pc)).ask
        yield from self._follow(Console(self._line, asking), asking, seconds)

    def _follow(self, console: Console, asking: Ask, seconds: float) -> Script[None]:
        line, waiting = self._line, 0
        while not self._since or self._now - self._start_ns < seconds * SECOND:
            # No more than is needed, as a classic CPU takes its time over every word.
            words = min(waiting + SPARE_WORDS, line.timing.most_registers - STATUS_WORDS)
            status = yield from console.status(words, starts_cycle=True)
            self._now = console.now
            self._count(status.count_high << 16 | status.count_low)
            # With `float`, edges stay the low words of the count.
            stream = console.stream[: status.waiting]
            entries, used = parse(stream, line.lanes, len(line.jets), float)
            for entry in entries:
                if isinstance(entry, Born | Tail):
                    self._measure(entry)
            waiting = status.waiting
            if used:
                yield from console.command(read=used)
            self._levels((yield from watched(asking, len(self._names)))[2:])

    def _levels(self, words: list[int]) -> None:
        for number, name in enumerate(self._names):
            on, was = bool(words[number // 16] >> number % 16 & 1), self._inputs.get(name)
            if was is None or was["on"] != on:
                self._inputs[name] = {"on": on, "changes": was["changes"] + 1 if was else 0}
                self._tell(f"{name}: {'on' if on else 'off'}")

    def _count(self, low: int) -> None:
        line, now = self._line, self._now
        if self._since is None:
            self._start_ns, self._first_count, self._since = now, low, (now, low)
        then_ns, earlier = self._since
        if line.counting == "fixed" or now - then_ns < SPEED_OVER_NS:
            return
        count = unwrap(low, earlier, reg.COUNT_BITS)
        ticks, was, self._since = count - self._first_count, self._belt.get("count"), (now, count)
        speed = (count - earlier) / line.ticks_per_mm * MS / (now - then_ns)
        moving = "moving" if line.counting != "quadrature" else "forwards"
        direction = "backwards" if speed < 0 else moving if speed else "at rest"
        changed = ticks != was or direction != self._belt.get("direction")
        self._belt |= {"count": ticks, "speed_m_s": round(abs(speed), 3), "direction": direction}
        if changed:
            advice = "; if it runs forwards, swap the encoder's phases" * (speed < 0)
            self._tell(f"belt: count {ticks}, {abs(speed):.3f} m/s, {direction}{advice}")

    def _measure(self, entry: Born | Tail) -> None:
        line = self._line
        if isinstance(entry, Tail):
            lead, trail = self._leads.pop(entry.lane, None), entry.trail_mm
        else:
            lead, trail = entry.edges_mm or (None, 0.0)
            if entry.too_long and lead is not None:
                self._leads[entry.lane] = lead
                return
        if lead is None:
            return
        length_mm = round(int(trail - lead) % 2**16 / line.ticks_per_mm, 1)
        self._items.append({"lane": entry.lane + 1, "length_mm": length_mm})
        where = f" (lane {entry.lane + 1})" * (line.lanes > 1)
        note = ", over items.max_length_mm" * isinstance(entry, Tail)
        note += ", under items.min_length_mm" * (length_mm < line.shortest_mm())
        self._tell(f"item{where}: {length_mm:g} mm{note}")

    def _tell(self, text: str) -> None:
        self._say(f"{(self._now - self._start_ns) / SECOND:6.2f} s  {text}")


class _Unwired:
    """A soft PLC with no outputs: it writes nothing to the module, so it needs no watchdog."""

    def __init__(self, line: Line, inputs: Inputs) -> None:
        self._plc, self._inputs = Plc(lambda *_: None, kept=Geometry.of(line)), inputs
        self._now = self._count = 0

    def ask(self, request: Request) -> Script[Reply]:
        if request.starts_cycle:
            try:
                look = yield from self._inputs.look(ask)
            except PcInputError as error:
                raise PlcError(str(error)) from None
            for signal, level in zip(self._inputs.signals, look.levels, strict=True):
                self._plc.sense(signal, bool(level))
            self._now, self._count = look.counted_ns, unwrap(look.ticks, self._count, 32)
            self._plc.step(self._now // MS, self._count)
        return Reply(self._plc.serve(*request[:3]) or [], self._now, self._now)
