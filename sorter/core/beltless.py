"""Items that are known by time alone: at a station with no belt, or behind a mailbox link."""

from collections import defaultdict

from sorter.core import reckoning
from sorter.core.agenda import Agenda
from sorter.core.alarms import Alarm
from sorter.core.commands import Command, SendVerdicts
from sorter.core.events import TICK_NS, Posted, ReadingDone, Triggered
from sorter.core.health import Health
from sorter.core.item import Item
from sorter.core.judge import CONTRADICTING, DO_WITHOUT_NS, UNUSABLE, Judge
from sorter.core.line import Line, Station
from sorter.core.matching import Trust
from sorter.core.modes import Wish
from sorter.core.readings import Reading, Window
from sorter.core.reasons import Reason
from sorter.core.reckoning import Look
from sorter.core.record import Result
from sorter.core.units import HostNs


class Beltless:
    def __init__(self, line: Line, judge: Judge, health: Health, out: list[Command]) -> None:
        self.items: dict[int, Item] = {}
        self._line, self._judge, self._health, self._out = line, judge, health, out
        self._trust: dict[str, Trust] = defaultdict(Trust)
        self._triggers: dict[int, Triggered] = {}
        self._tagged: dict[tuple[int, int], Item] = {}  # those that a PLC waits for
        self._deadlines: Agenda[Item] = Agenda()
        self._silent: Agenda[Item] = Agenda()

    def triggered(self, item: Item, event: Triggered) -> None:
        line = self._line
        if event.answer:
            if earlier := self._tagged.get((item.lane, item.tag)):
                # Its verdict, whenever it came, would be taken for this item's.
                self._close(event.now, earlier, Result.UNKNOWN, Reason.PLC_RESTARTED)
            self._tagged[item.lane, item.tag] = item
        item.seen_ns, item.length_mm, item.source = event.start_ns, event.length_mm, event.source
        self.items[item.number], self._triggers[item.number] = item, event
        self._deadlines.add(event.deadline_ns, item)
        if self._health.situation.wish is Wish.BYPASS:
            item.withhold(line.failsafe_exit, Reason.BYPASS)
        elif event.length_mm and (fault := line.feed_fault(event.length_mm)):
            item.withhold(line.failsafe_exit, fault)
        for station in item.views.values():
            if item.verdict is None:
                self._ask(event.now, item, station, event)
        if item.plan.optional:
            last_ns = event.deadline_ns - DO_WITHOUT_NS - TICK_NS
            self._silent.add(last_ns if event.answer else (event.end_ns + last_ns) // 2, item)
        if item.verdict is None:
            self._judge.settle(item)
        self.progressed(event.now, item)

    def deadline_ns(self, item: Item) -> HostNs:
        return self._triggers[item.number].deadline_ns

    def answered(self, item: Item, event: ReadingDone) -> None:
        station, trigger = item.views[event.station], self._triggers[item.number]
        reading, reason = event.result, None if event.result else event.reason
        if trigger.answer and station.kind == "camera":
            if reading:
                reason = reckoning.doubt(self._line, station, trigger, reading)
            if reading and not reason and trigger.length_mm is None and event.attempt == 1:
                self._ask(event.now, item, station, trigger, reading)
                self.progressed(event.now, item)
                return
            device = station.devices[item.lane]
            trust = self._trust[device]
            trust.note(reason in CONTRADICTING)
            self._health.set(event.now, Alarm.READINGS_CONTRADICT, not trust.trusted, device)
            reason = reason or (None if trust.trusted else Reason.DOUBTFUL_MATCH)
        if reading and station.kind != "camera":
            covered = self._health.covered(reading.start_ns, reading.end_ns)
            reason = Reason.NO_REFERENCE if covered else None
        if reason is None or reason in UNUSABLE:
            self._health.count_window(event.now, station.devices[item.lane], reason is not None)
        if reason:
            self._judge.lost(event.now, item, event.station, reason, trigger.deadline_ns)
        elif reading:
            item.confirmed.add(event.station)
            self._judge.offer(event.now, item, event.station, reading, trigger.deadline_ns)
            self._judge.settle(item)
        self.progressed(event.now, item)

    def advance(self, now: HostNs) -> None:
        while self._silent.next_at <= now:
            item = self._silent.pop()
            for name in item.plan.optional:
                if item.released_ns is None and not (item.verdict or item.has_done_with(name)):
                    self._health.count_window(now, item.views[name].devices[item.lane], True)
                    self._judge.lost(now, item, name, Reason.NO_READING, self.deadline_ns(item))
                    self.progressed(now, item)
        while self._deadlines.next_at <= now:
            if (item := self._deadlines.pop()).number in self.items:
                self._judge.expire(item)
                self.progressed(now, item)

    def progressed(self, now: HostNs, item: Item) -> None:
        if item.verdict is None or item.released_ns is not None:
            return
        item.released_ns = now
        item.decided(now, self.deadline_ns(item))
        if not self._triggers[item.number].answer:
            self._close(now, item, Result.MEASURED, None)
            return
        self._out.append(SendVerdicts(item.lane, (item.tag,), item.verdict.exit))

    def posted(self, event: Posted) -> None:
        item = self._tagged.get((event.lane, event.tag))
        if item and item.verdict:
            result = Result.UNKNOWN if event.failure else Result.SENT
            reason = event.failure
            if reason is Reason.VERDICT_LATE and (item.released_ns or 0) >= self.deadline_ns(item):
                # The link is not to blame: the verdict itself came too late.
                reason = Reason.LATE if item.verdict.rule is not None else item.verdict.reason
            self._close(event.now, item, result, reason)

    def abandon(self, now: HostNs, reason: Reason) -> None:
        for item in list(self.items.values()):
            self._close(now, item, Result.UNKNOWN, reason)

    def _ask(
        self,
        now: HostNs,
        item: Item,
        station: Station,
        event: Triggered,
        found: Reading | None = None,
    ) -> None:
        line, device = self._line, station.devices[item.lane]
        look: Look | None = Look(event.start_ns, event.end_ns)
        if event.answer:
            look = reckoning.window(line, station, event, found)
        if look is None or device in self._health.down:
            reason = Reason.DEVICE_DOWN if look else Reason.NO_READING
            self._judge.lost(now, item, station.name, reason, event.deadline_ns)
            return
        attempt = item.attempts[station.name] = 2 if found else 1
        self._out.append(
            Window(
                item.number, station.name, device, item.lane, attempt, look.start_ns, look.end_ns,
                event.deadline_ns, look.track, look.length_mm or line.min_length_mm,
                item.plan.photo_px(station.name), item.plan.colours(station.name),
                whole=item.plan.whole(station.name),
            )
        )  # fmt: skip

    def _close(self, now: HostNs, item: Item, result: Result, reason: Reason | None) -> None:
        del self.items[item.number], self._triggers[item.number]
        self._tagged.pop((item.lane, item.tag), None)
        item.released_ns = item.released_ns or now
        self._out.append(item.record(now, self._line, result, None, reason))
