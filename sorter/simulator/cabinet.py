"""The control cabinet of the simulated line: whatever the wires and the link lead to."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from sorter.config.link_timing import reply_ns
from sorter.config.station import StationFile
from sorter.core.agenda import Agenda
from sorter.core.line import Line
from sorter.core.signals import Signal
from sorter.core.units import MS
from sorter.plc.eye import NEVER
from sorter.plc.machine import Plc
from sorter.plc.requests import Request
from sorter.simulator.tags import Tagging
from sorter.simulator.troubles import Troubles

PLC_TICK_NS = MS + 40  # its crystal runs 40 ppm slow

Answer = tuple[list[int] | None, int]  # the registers, or None if refused; and when they are back


class Wires(NamedTuple):
    station: StationFile
    line: Line
    start_ns: int
    wraps: bool  # the count and the clock are to wrap soon
    count: Callable[[int], int]  # the encoder's at a time, from 0
    reaching: Callable[[int], int]  # when it first gets to a count
    output: Callable[[int, Signal, bool], None]
    troubles: Troubles
    advance: Callable[[int], None]  # moves the whole line on, while a reply is awaited
    lead_in_s: int = 0  # puts the Python PLC's wraps off, for a real daemon to start


class Cabinet(ABC):
    """Worked out lazily, as the world is."""

    tags_items = True  # if not, the tags are the PC's own
    complaint = ""  # why it cannot work with this station file

    def __init__(self, wires: Wires) -> None:
        self.wires = wires
        self._edges: Agenda[tuple[int, Signal, int]] = Agenda()
        self._shadows: dict[Signal, int] = defaultdict(int)

    def sense(self, time_ns: int, signal: Signal, change: int) -> None:
        """An input is on while its changes add up to more than 0. They may lie ahead."""
        self._edges.add(time_ns, (time_ns, signal, change))

    def _next_edge(self) -> tuple[int, Signal, bool]:
        time_ns, signal, change = self._edges.pop()
        shadows = self._shadows[signal] = self._shadows[signal] + change
        return time_ns, signal, shadows > 0

    @property
    @abstractmethod
    def permit(self) -> bool: ...

    @abstractmethod
    def run(self, to_ns: int) -> None: ...

    @abstractmethod
    def exchange(self, arrived_ns: int, request: Request) -> Answer | None:
        """It has been run until `arrived_ns`. None stands for no reply."""

    @abstractmethod
    def switch(self, time_ns: int, on: bool, power: bool) -> None:
        """Between STOP and RUN, or its supply."""

    def swap(self, now: int, received: bytes) -> bytes:
        """Plain serial bytes: those for it, and those that it has sent by now."""
        return b""

    def tagging(self) -> Tagging | None:
        """None while it would miss an item."""
        return None

    def bound_for(self, lane: int, tag: int) -> int | None:
        return None

    def figures(self) -> dict[str, Any]:
        return {}


class PythonCabinet(Cabinet):
    """`sorter.plc.machine.Plc`, stepped only on the ticks at which it has something to do."""

    def __init__(self, wires: Wires) -> None:
        super().__init__(wires)
        self.plc = Plc(self._pulse)
        self._reply_ns = cache(partial(reply_ns, wires.station.plc))
        self._running = True
        first_mm = 1000 * (4 + wires.lead_in_s * wires.station.belt.speed_m_s)
        self._first_count = (
            2**32 - round(first_mm * wires.line.ticks_per_mm) if wires.wraps else 1234
        )
        self._first_ms = 2**16 - 3000 - 1000 * wires.lead_in_s if wires.wraps else 0
        self._filter_ns = int((wires.line.timing.input_lag_ms - 0.5) * MS)
        self._lag_ns = int((wires.line.timing.output_lag_ms - 0.5) * MS)
        self._start_ns, self._estimated = wires.start_ns, wires.line.estimated
        self._tick = -1  # the last that was stepped
        self._due = NEVER, NEVER  # a count that the PLC waits for, and its tick
        self._open: dict[Signal, int] = {}  # until which tick
        self._shut_tick = NEVER  # the first of those
        self._covers: set[Signal] = set()

    @property
    def permit(self) -> bool:
        return self._running and self.plc.permit

    def run(self, to_ns: int) -> None:
        plc, edges, last = self.plc, self._edges, (to_ns - self._start_ns) // PLC_TICK_NS
        while self._running and self._tick < last:
            if plc.due_count != self._due[0]:
                self._due = plc.due_count, self._tick_reaching(plc.due_count)
            edge = NEVER
            if edges.next_at <= to_ns:
                edge = self._tick_after(int(edges.next_at) + self._filter_ns)
            tick = min(self._due[1], plc.due_ms - self._first_ms, self._shut_tick, edge)
            if tick > last:
                return
            self._step(tick if tick > self._tick else self._tick + 1)

    def exchange(self, arrived_ns: int, request: Request) -> Answer | None:
        if not self._running:
            return None
        if (tick := (arrived_ns - self._start_ns) // PLC_TICK_NS) > self._tick:
            self._step(tick)
        words = self.plc.serve(request.address, request.size, request.values)
        self._cover(arrived_ns, self.plc.covers)
        return words, arrived_ns + self._reply_ns(*request.shape)

    def switch(self, time_ns: int, on: bool, power: bool) -> None:
        self._running, self._tick = on, self._tick_after(time_ns)
        for signal in list(self._open):
            self._pulse(signal, 0)
        self._cover(time_ns, set())
        if not on:
            return
        self.plc = Plc(self._pulse, self.plc.boot + 1, self.plc.geometry)
        self._first_count, self._first_ms = -self.wires.count(time_ns), -self._tick
        self._due = NEVER, NEVER
        while self._edges.next_at <= time_ns:
            self._next_edge()
        for signal, shadows in self._shadows.items():
            self.plc.sense(signal, shadows > 0)

    def tagging(self) -> Tagging | None:
        return (self.plc.boot, self.plc.roll.next_tags.copy()) if self._running else None

    def bound_for(self, lane: int, tag: int) -> int | None:
        slot = self.plc.lanes[lane].slots.get(tag)
        return slot.exit if slot else None

    def _tick_after(self, time_ns: int) -> int:
        return -((self._start_ns - time_ns) // PLC_TICK_NS)

    def _tick_reaching(self, count: int) -> int:
        if count >= NEVER or self._estimated:
            return NEVER
        count -= self._first_count
        return self._tick_after(self.wires.reaching(count if count > 0 else 0))

    def _step(self, tick: int) -> None:
        self._tick, time_ns = tick, self._start_ns + tick * PLC_TICK_NS
        while self._edges.next_at <= time_ns - self._filter_ns:
            _, signal, level = self._next_edge()
            self.plc.sense(signal, level)
        self.plc.step(self._first_ms + tick, self._first_count + self.wires.count(time_ns))
        if self._covers:
            self._cover(time_ns, self.plc.covers)
        if self._shut_tick <= tick:
            for signal, until in list(self._open.items()):
                if until <= tick:
                    self._pulse(signal, 0)

    def _cover(self, time_ns: int, on: set[Signal]) -> None:
        if on != self._covers:
            changed, self._covers = sorted(on ^ self._covers), on
            for signal in changed:
                self.wires.output(time_ns, signal, signal in on)

    def _pulse(self, signal: Signal, duration_ms: int) -> None:
        was_on = self._open.pop(signal, None) is not None
        if duration_ms:
            self._open[signal] = self._tick + duration_ms
        self._shut_tick = min(self._open.values()) if self._open else NEVER
        if was_on != bool(duration_ms):
            time_ns = self._start_ns + self._tick * PLC_TICK_NS + self._lag_ns
            self.wires.output(time_ns, signal, not was_on)
