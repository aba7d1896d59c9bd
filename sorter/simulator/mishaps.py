"""Unplugs, hangs and crashes each device of a real-time run in turn."""

from collections.abc import Mapping
from itertools import cycle, product

from sorter.core.alarms import Alarm
from sorter.core.record import AlarmRecord, Record
from sorter.core.units import SECOND
from sorter.simulator import bus
from sorter.simulator.outlets import Outlet
from sorter.simulator.world import World

# What the driver is told, and for how long the device is then gone.
MISHAPS = {
    "device-unplugged": (b"", 2 * SECOND),
    "device-hung": (bus.HANG, 0),
    "device-crashed": (bus.CRASH, 0),
}
WELL_FOR_NS = 2 * SECOND  # between one's end and the next


class Mishaps:
    def __init__(self, world: World, outlets: Mapping[str, Outlet]) -> None:
        self._world, self._outlets = world, outlets
        kinds = [name for name in MISHAPS if name in world.faults]
        self._turns = cycle(product(kinds, world.instruments))
        self._struck: list[tuple[str, str, int, int]] = []  # fault, device, when, and its return
        self._alarms: list[AlarmRecord] = []
        self._well_ns = 0

    def look(self, now: int, well: bool) -> None:
        if self._struck and not self._well_ns and well and now < self._struck[-1][3] + 3 * SECOND:
            return  # it may not have been noticed yet
        self._well_ns = (self._well_ns or now) * well
        if well and now > self._well_ns + WELL_FOR_NS and (turn := next(self._turns, None)):
            self.strike(now, *turn)
            self._well_ns = 0

    def strike(self, now: int, fault: str, device: str) -> int:
        """Gives the time of the device's return."""
        last_words, gone_ns = MISHAPS[fault]
        self._outlets[device].strike(last_words, now + gone_ns)
        self._world.troubles.spans[f"device {device}"].append((now, now + gone_ns))
        self._struck.append((fault, device, now, now + gone_ns))
        return now + gone_ns

    def note(self, record: Record) -> None:
        if isinstance(record, AlarmRecord) and record.alarm is Alarm.DEVICE_DOWN:
            self._alarms.append(record)

    def report(self) -> list[dict[str, object]]:
        """For each: the alarm that named the device, and how long after its return that cleared."""
        rows: list[dict[str, object]] = []
        for fault, device, struck_ns, back_ns in self._struck:
            own = [each for each in self._alarms if each.subject == device and each.now > struck_ns]
            alarm = next((each.detail for each in own if each.active), None)
            cleared = next((e.now for e in own if not e.active and e.now > back_ns), None)
            back_s = cleared and round((cleared - back_ns) / SECOND, 2)
            rows.append({"fault": fault, "device": device, "alarm": alarm, "back_s": back_s})
        return rows
