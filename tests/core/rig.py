"""Drives the core by hand, on a belt that runs at 1 mm/ms."""

import msgspec

from sorter.core import events
from sorter.core.commands import Infer, SendVerdicts
from sorter.core.controller import Controller
from sorter.core.outputs import Output
from sorter.core.readings import Reading, Window
from sorter.core.record import ItemRecord
from sorter.core.units import MS
from tests.lines import plum_line, preset

WIDE_AIR = {"jets": tuple(msgspec.structs.replace(j, width_mm=40.0) for j in plum_line().jets)}
LABELS = {1: "sound", 2: "rain_spot", 3: "scar", 4: "rot"}


class Rig:
    def __init__(self, plan=None, **changes):
        self.core = Controller(plum_line(**changes), plan or preset("plums").plan)
        self.commands = []
        self.mm = 0
        self.items = {}  # by the core's number: lead, trail, wanted exit
        self.deaf = set()  # (item, station) that get no answer
        self.shift_mm = self.full_bins = 0
        self._waiting = []
        for part in list(self.core.health.down):
            self.tell(events.PartChanged(0, part, True))
        self.tell(events.LinkChanged(0, True))
        self.run(100)

    @property
    def now(self):
        return self.mm * MS

    def tell(self, event):
        commands = self.core.handle(event)
        self.commands += commands
        self._waiting += [c for c in commands if isinstance(c, (Window, Infer))]

    def poll(self, *entries, **fields):
        fields = {"full_bins": self.full_bins} | fields
        self.tell(events.PlcPolled(self.now, self.now, float(self.mm), 0, entries, **fields))

    def feed(self, exit_, gap=40, length=30, **born):
        lead = max([self.mm - length - 4] + [trail + gap for _, trail, _ in self.items.values()])
        self.run(lead + length + 4 - self.mm)
        tag = len(self.items)
        self.items[tag + 1] = lead, lead + length, exit_
        self.poll(events.Born(0, tag, (lead, lead + length), **born))
        return tag

    def run(self, mm):
        end = self.mm + mm
        while self.mm < end:
            self.mm = min(self.mm + 10, end)
            self.poll()
            for command in list(self._waiting):
                if isinstance(command, Infer) or command.end_ns <= self.now:
                    self._waiting.remove(command)
                    self._answer(command)

    def of(self, kind):
        return [command for command in self.commands if isinstance(command, kind)]

    def sent(self):
        return [(command.tags, command.exit) for command in self.of(SendVerdicts)]

    def report(self, tag, exit_, reason=None):
        self.poll(events.Reported(0, tag, exit_, reason))
        return self.of(ItemRecord)[-1]

    def _answer(self, command):
        lead, trail, exit_ = self.items[command.item]
        if isinstance(command, Infer):
            photo = command.slots[0][0] == "camera"
            output = Output(LABELS[exit_]) if photo else Output(value=8.0)
            if (command.item, "inference") not in self.deaf:
                self.tell(events.Inferred(self.now, command.item, command.job, output))
        elif (command.item, command.station) not in self.deaf:
            time = (command.start_ns + command.end_ns) // 2
            under = time / MS - 400 + self.shift_mm
            edges = (under - trail, under - lead) if command.station == "camera" else None
            time += 0 if edges else self.shift_mm * MS
            reading = Reading(command.device, 1, (1,), time, time, time, edges_mm=edges)
            asked = command.item, command.station, command.attempt
            self.tell(events.ReadingDone(self.now, *asked, reading))
