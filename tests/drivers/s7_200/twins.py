"""The STL program and the Python PLC behind one interface, so that they can run in lock-step."""

import dataclasses

from sorter.core.signals import CUP, LAMP, PERMIT
from sorter.core.units import MS
from sorter.plc.machine import Plc
from sorter_drivers.s7_200.stl.cpu import Cpu
from sorter_drivers.s7_200.stl.source import parse


class PythonTwin:
    def __init__(self):
        self.plc, self._levels, self._ms, self._until = None, {}, 0, {}

    def start(self, count, clock, keeps=True):
        was = self.plc if keeps else None
        self.plc = Plc(self._pulse, was.boot + 1 if was else 1, was and was.geometry)
        self._ms, self._until = clock, {}
        self.plc.step(clock, count)
        for signal, level in self._levels.items():
            self.plc.sense(signal, level)

    def tick(self, count, changes, request=None):
        """A request is served after this tick."""
        self._ms += 1
        self._levels |= changes
        for signal, level in changes.items():
            self.plc.sense(signal, level)
        self.plc.step(self._ms, count)
        return request and self.plc.serve(*request)

    def outputs(self):
        on = {signal for signal, until in self._until.items() if until > self._ms} | self.plc.covers
        return on | {s for s, lit in ((PERMIT, self.plc.permit), (LAMP, self.plc.lamp)) if lit}

    def _pulse(self, signal, ms):
        self._until[signal] = self._ms + ms


class StlTwin:
    """Its instructions take no time, and it scans three times between two interrupts."""

    def __init__(self, made, text=None):
        self._made, self._count, self._origin, self._now, self._on = made, 0, 0, 0, set()
        self._signals = {point: signal for signal, point in made.points.items()}
        timings = dataclasses.replace(made.model.timings.scaled(0), scan_us=333.0)
        program = parse({"sorter.awl": text or made.text}, made.model)
        filters = {at: 200 * (at < "I1.6") for at in made.points.values() if at[0] == "I"}
        settings = dataclasses.replace(made.settings, filters_us=made.settings.filters_us | filters)
        self.cpu = Cpu(made.model, program, settings, timings, self._counted, self._driven)

    def start(self, count, clock, keeps=True):
        cpu = self.cpu
        cpu.power_off(self._now + 4 * MS // 5)
        if not keeps:
            for byte in range(0, self._made.symbols["End"].byte, 2):
                cpu.poke(f"VW{byte}", 0)
        self._now += MS
        if CUP in self._made.points:
            cpu.set_input(self._now - MS // 2, self._made.points[CUP], False)
        self._origin = cpu.counter_offset = count
        self._count = 0
        cpu.power_on(self._now + 1)
        cpu.run_until(self._now + MS // 2)
        cpu.poke(self._made.symbols["Clock"].address, clock)

    def tick(self, count, changes, request=None):
        cpu, now = self.cpu, self._now + MS
        for signal, level in changes.items():
            cpu.set_input(now - MS // 2, self._made.points[signal], level)
        writes = request and request[2] is not None
        if writes:  # the library takes it now, and the first scan after the tick acts on it
            self._before_the_tick(now, request)
        self._now, self._count = now, count - self._origin
        if request and not writes:
            cpu.request(now + 1, *request)
        cpu.run_until(now + 7 * MS // 10 - 20_000)
        return request and ([] if writes else cpu.reply[0])

    def outputs(self):
        return set(self._on)

    def _before_the_tick(self, now, request):
        """Straight into the registers, as only the last scan before the tick may see them."""
        self.cpu.run_until(now)
        first = self.cpu.modbus.hold_start + 2 * request[0]
        for index, value in enumerate(request[2]):
            self.cpu.poke(f"VW{first + 2 * index}", value)

    def _counted(self, _):
        return self._count

    def _driven(self, _, point, on):
        (self._on.add if on else self._on.discard)(self._signals[point])
