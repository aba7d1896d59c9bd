"""Items that are known by time alone: at a station with no belt, or behind a mailbox link."""

from sorter.core.agenda import Agenda
from sorter.core.commands import Command, SendVerdicts
from sorter.core.events import ReadingDone, Triggered
from sorter.core.item import Item
from sorter.core.judge import Judge
from sorter.core.line import Line
from sorter.core.readings import Window
from sorter.core.reasons import Reason
from sorter.core.record import Result
from sorter.core.units import HostNs


class Beltless:
    def __init__(self, line: Line, judge: Judge, out: list[Command]) -> None:
        self.items: dict[int, Item] = {}
        self._line, self._judge, self._out = line, judge, out
        self._triggers: dict[int, Triggered] = {}
        self._deadlines: Agenda[Item] = Agenda()

    def triggered(self, item: Item, event: Triggered) -> None:
        item.seen_ns = event.start_ns
        self.items[item.number], self._triggers[item.number] = item, event
        self._deadlines.add(event.deadline_ns, item)
        for station in self._line.stations:
            if station.name in item.plan.stations:
                item.attempts[station.name] = 1
                self._out.append(
                    Window(
                        item.number, station.name, station.devices[item.lane], item.lane, 1,
                        event.start_ns, event.end_ns, event.deadline_ns,
                        photo_px=item.plan.photo_px(station.name),
                    )
                )  # fmt: skip

    def deadline_ns(self, item: Item) -> HostNs:
        return self._triggers[item.number].deadline_ns

    def answered(self, item: Item, event: ReadingDone) -> None:
        if event.result is None:
            item.withhold(self._line.failsafe_exit, event.reason)
        else:
            item.confirmed.add(event.station)
            self._judge.offer(event.now, item, event.station, event.result, self.deadline_ns(item))
            self._judge.settle(item)
        self.progressed(event.now, item)

    def advance(self, now: HostNs) -> None:
        while self._deadlines.next_at <= now:
            item = self._deadlines.pop()
            self._judge.expire(item)
            self.progressed(now, item)

    def progressed(self, now: HostNs, item: Item) -> None:
        if item.verdict is None or self.items.pop(item.number, None) is None:
            return
        result = Result.MEASURED
        if self._triggers.pop(item.number).answer:
            self._out.append(SendVerdicts(item.lane, (item.tag,), item.verdict.exit))
            result = Result.SENT
        self._out.append(item.record(now, self._line, result, None, None))

    def abandon(self, now: HostNs, reason: Reason) -> None:
        for item in list(self.items.values()):
            item.withhold(self._line.failsafe_exit, reason)
            self.progressed(now, item)
