"""Keeps the standing alarms, and from them the mode and the feeder permit."""

from collections import Counter
from collections.abc import Iterable

from sorter.core.alarms import ALARMS, Alarm
from sorter.core.clock import NEVER_NS
from sorter.core.commands import Command, SetOutputs, Shade
from sorter.core.modes import MODES, Mode, Situation, Wish, mode_of
from sorter.core.record import AlarmRecord, ModeRecord
from sorter.core.units import SECOND, HostNs

INFERENCE = "inference"
JOURNAL = "journal"
RECORDER = "recorder"
SHADOW = "shadow"
UNKILLABLE = "its processes cannot be killed; restart the PC"
PASSING_ALARM_NS = 5 * SECOND
MISSES_UNTIL_ALARM = 10


class Health:
    def __init__(
        self, devices: Iterable[str], wish: Wish, out: list[Command], optional: Iterable[str] = ()
    ) -> None:
        """The line can start without `optional` devices, once they have failed to open."""
        self.situation = Situation(wish)
        self.mode = Mode.STARTING
        self.alarms: dict[tuple[Alarm, str], str] = {}
        self._devices = set(devices)
        self.down = {INFERENCE, JOURNAL, *self._devices}
        self._awaited, self._optional = set(self.down), set(optional)
        self.referenced = set[str]()  # the devices that need references
        self.cover: Shade | None = None  # what the spectral stations are being shown
        self._covered = 0, 0
        self._misses = Counter[str]()  # windows in a row, by device
        self._expiries: dict[tuple[Alarm, str], HostNs] = {}
        self._outputs = SetOutputs(False)
        self._out = out

    def set(
        self, now: HostNs, alarm: Alarm, active: bool, subject: str = "", why: str = ""
    ) -> None:
        key = alarm, subject
        if active == (key in self.alarms):
            return
        if active:
            self.alarms[key] = why
        else:
            del self.alarms[key]
        self._out.append(AlarmRecord(now, alarm, subject, active, why))
        self.review(now)

    def restate(self, now: HostNs, alarm: Alarm, subject: str, why: str) -> None:
        """For an alarm whose cause can change while it stands. With no cause, it clears."""
        if why and self.alarms.get((alarm, subject), why) != why:
            del self.alarms[alarm, subject]
        self.set(now, alarm, bool(why), subject, why)

    def count_window(self, now: HostNs, device: str, missed: bool) -> None:
        if missed or self._misses[device]:
            misses = self._misses[device] = self._misses[device] + 1 if missed else 0
            self.set(now, Alarm.NO_READINGS, misses >= MISSES_UNTIL_ALARM, device)

    def set_cover(self, now: HostNs, shade: Shade | None, clear_ns: HostNs) -> None:
        self._covered = self._covered[0] if self.cover else now, NEVER_NS if shade else clear_ns
        self.cover = shade
        self.review(now)

    def covered(self, start_ns: HostNs, end_ns: HostNs) -> bool:
        """Whether a shutter or a tile may have been in the way."""
        return start_ns < self._covered[1] and end_ns > self._covered[0]

    def flash(self, now: HostNs, alarm: Alarm, why: str = "", subject: str = "") -> None:
        """Raise an alarm for something that has no end of its own."""
        self._expiries[alarm, subject] = now + PASSING_ALARM_NS
        self.set(now, alarm, True, subject, why)

    def expire(self, now: HostNs) -> None:
        for key in [key for key, until in self._expiries.items() if until <= now]:
            del self._expiries[key]
            self.set(now, key[0], False, key[1])

    def part_changed(self, now: HostNs, part: str, up: bool, why: str) -> None:
        if up:
            self.down.discard(part)
        else:
            self.down.add(part)
        if up or part in self._optional:
            self._awaited.discard(part)
        else:
            self._awaited.add(part)
        all_dead = bool(self._optional) and self.down >= self._devices
        self.situation.warm |= not (self._awaited or all_dead)
        own = {INFERENCE: Alarm.INFERENCE_DOWN, JOURNAL: Alarm.JOURNAL_DOWN}
        alarm = own.get(part, Alarm.DEVICE_DOWN)
        if UNKILLABLE in why:  # else the first cause stays, or each retry would be a record
            self.restate(now, alarm, part, why)
        self.set(now, alarm, not up, part, why)
        self.review(now)

    def review(self, now: HostNs) -> None:
        self.situation.any_alarm = bool(self.alarms)
        self.situation.stopping_alarm = any(ALARMS[alarm].stops_feeder for alarm, _ in self.alarms)
        mode = mode_of(self.situation)
        outputs = SetOutputs(
            MODES[mode].permit, bool(self.alarms), self.cover == "dark", self.cover == "white"
        )
        if outputs != self._outputs:
            self._outputs = outputs
            self._out.append(outputs)
        if mode is not self.mode:
            self.mode = mode
            self._out.append(ModeRecord(now, mode))
