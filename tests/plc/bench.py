"""A PLC on a belt that moves two ticks each millisecond."""

from sorter.core.signals import Kind, Signal
from sorter.core.wire import STATUS_WORDS
from sorter.plc import registers as reg
from sorter.plc.entries import parse
from sorter.plc.geometry import Geometry
from sorter.plc.machine import Plc
from sorter.plc.status import Status
from tests.lines import plum_line


class Bench:
    def __init__(self, boot=1, configured=True, **changes):
        self.pulses = []
        self.plc = Plc(self.pulsed, boot)
        self.ms = self.count = self.sequence = 0
        self.geometry = Geometry.of(plum_line())._replace(**changes)
        if configured:
            self.plc.write(reg.GEOMETRY.address, self.geometry.words())
            self.command(control=reg.APPLY_GEOMETRY | reg.PERMIT)
        self.run(100)

    def pulsed(self, signal, ms):
        self.pulses.append((self.count, signal.lane, signal.exit, ms))

    def eye(self, blocked, lane=0):
        self.plc.sense(Signal(Kind.EYE, lane), blocked)

    def run(self, ms, ticks=2):
        for _ in range(ms):
            self.ms, self.count = self.ms + 1, self.count + ticks
            self.plc.step(self.ms, self.count)

    def item(self, ms=30, lane=0):
        self.eye(True, lane)
        self.run(ms)
        self.eye(False, lane)
        self.run(10)

    def command(self, *verdicts, control=reg.PERMIT, boot=None, acknowledge=0):
        self.sequence += 1
        head = [boot or self.plc.boot, self.sequence, acknowledge, control | len(verdicts)]
        self.plc.write(reg.COMMAND.address, [*head, *verdicts])

    def verdicts(self, *verdicts, **options):
        self.command()
        self.command(*verdicts, **options)

    def status(self):
        return Status._make(self.plc.read(reg.STATUS.address, STATUS_WORDS))

    def entries(self):
        words = self.plc.read(reg.STATUS.address, 120)
        return parse(words[STATUS_WORDS : STATUS_WORDS + words[7]], self.geometry.lanes, 4, float)[
            0
        ]


def verdict(tag, exit_, chained=False):
    return reg.word(int(chained), exit_, tag)
