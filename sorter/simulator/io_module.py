"""A Modbus I/O module, for the soft PLC: inputs, coils, a counter, and a watchdog."""

from sorter.config.link_timing import reply_ns
from sorter.core import signals
from sorter.core.signals import PERMIT, Signal
from sorter.core.units import MS
from sorter.plc.requests import Area, Request
from sorter.plc.soft_inputs import on_module
from sorter.simulator.cabinet import Answer, Cabinet, Wires


class IoModule(Cabinet):
    """Its watchdog is armed once it has been given the station file's `setup`.

    It keeps neither that nor its count without power. It has no STOP, but falls silent.
    """

    tags_items = False

    def __init__(self, wires: Wires) -> None:
        super().__init__(wires)
        assert wires.station.soft_plc
        self.watchdog_works = True
        self.watchdog_ms = wires.station.soft_plc.watchdog_ms
        self._settings = wires.station.soft_plc
        self._first_count = -5000 * wires.wraps
        self._inputs = on_module(wires.line, bool(self._settings.eyes))
        self._outputs = signals.outputs(wires.line)
        self._on: set[Signal] = set()
        self._registers: dict[int, int] = {}
        self._heard_ns, self._powered = wires.start_ns, True

    @property
    def permit(self) -> bool:
        return PERMIT in self._on

    def run(self, to_ns: int) -> None:
        while self._edges.next_at <= to_ns:
            self._next_edge()
        trips_ns = self._heard_ns + self.watchdog_ms * MS
        armed = all(self._registers.get(key) == value for key, value in self._settings.setup)
        if armed and self.watchdog_works and to_ns >= trips_ns:
            self._set(trips_ns, set())

    def exchange(self, arrived_ns: int, request: Request) -> Answer | None:
        if not self._powered:
            return None
        self._heard_ns = arrived_ns
        due_ns = arrived_ns + reply_ns(self.wires.station.plc, *request.shape)
        return self._serve(arrived_ns, request), due_ns

    def switch(self, time_ns: int, on: bool, power: bool) -> None:
        self._powered = on
        if power:
            self._registers.clear()
            self._first_count = -self.wires.count(time_ns)
        self._set(time_ns, set())

    def _serve(self, now: int, request: Request) -> list[int] | None:
        settings, (address, size, values) = self._settings, request[:3]
        if request.area is Area.HOLDING_REGISTERS and values:
            self._registers |= dict(enumerate(values, address))
            return []
        if request.area is Area.INPUT_REGISTERS and address == settings.counter_register:
            count = self._first_count + self.wires.count(now)
            return [count >> 16 & 0xFFFF, count & 0xFFFF]
        inputs = request.area is Area.INPUTS
        first = address - (settings.first_input if inputs else settings.first_coil)
        asked = (self._inputs if inputs else self._outputs)[max(first, 0) : first + size]
        if len(asked) != size or request.area not in (Area.INPUTS, Area.COILS):
            return None
        if values is None:
            return [int(self._shadows[s] > 0 if inputs else s in self._on) for s in asked]
        lit = {signal for signal, value in zip(asked, values, strict=True) if value}
        self._set(now, self._on - set(asked) | lit)
        return []

    def _set(self, time_ns: int, on: set[Signal]) -> None:
        changed, self._on = sorted(on ^ self._on), on
        for signal in changed:
            self.wires.output(time_ns, signal, signal in on)
