"""The PC's model of the PLC's shift register: births, deadlines, verdicts and reports."""

from collections.abc import Callable
from dataclasses import dataclass, field

from sorter.core import crowding
from sorter.core.agenda import Agenda
from sorter.core.alarms import Alarm
from sorter.core.belt import Belt
from sorter.core.commands import Command, SendVerdicts
from sorter.core.events import Born, PlcFlag, PlcPolled, Reported, Tail
from sorter.core.health import Health
from sorter.core.item import Item
from sorter.core.judge import Judge
from sorter.core.line import BELT_END, TAGS, Line
from sorter.core.modes import Wish
from sorter.core.reasons import Reason
from sorter.core.record import Result
from sorter.core.units import MS, SECOND, HostNs, Mm
from sorter.core.watch import Watch

REPORT_GRACE_NS = SECOND // 2
UNSTEADY = PlcFlag.UNSTEADY.value
WITHHELD = {Reason.LOW_AIR, Reason.BELT_UNSTEADY, Reason.SLIPPED, Reason.PLC_LATE}
UNBLOWN = {None: Result.UNKNOWN, BELT_END: Result.PASSED}
REPORT_ALARMS: dict[Reason | None, Alarm] = {
    Reason.UNCONFIRMED: Alarm.UNCONFIRMED,
    Reason.SLIPPED: Alarm.SLIPPING,
    Reason.PLC_LATE: Alarm.PLC_LATE,
}


@dataclass
class Lane:
    by_tag: dict[int, Item] = field(default_factory=dict)
    last: Item | None = None
    next_tag: int | None = None


class Tracker:
    def __init__(
        self,
        line: Line,
        judge: Judge,
        health: Health,
        new_item: Callable[[HostNs, int, int], Item],
        out: list[Command],
    ) -> None:
        self.items: dict[int, Item] = {}
        self.recorded: set[tuple[int, int]] = set()  # (lane, tag), by the run before this one
        self.belt = Belt(line.max_acceleration)
        asks = self.deadline_ns, self.progressed, self._bare_behind_mm
        self.watch = Watch(line, self.belt, judge, health, *asks, out)
        self._line, self._judge, self._health = line, judge, health
        self._new_item, self._out = new_item, out
        self._lanes = [Lane() for _ in range(line.lanes)]
        self._deadlines: Agenda[Item] = Agenda()
        self._followers: Agenda[Item] = Agenda()
        self._overdue: Agenda[Item] = Agenda()
        self._first_mm: Mm | None = None  # items born before this are unknown to this run
        self._heard_mm = float("-inf")  # all that the PLC knew by this travel has been read
        self._follower_known_mm = line.follower_known_mm()
        self._shortest_mm = line.shortest_mm()
        self._worst_overhang_mm = line.worst_overhang_mm()
        grace_ns = REPORT_GRACE_NS + (line.plant.confirm_ms[1] + line.timing.scan_ms) * MS
        self._report_mm = line.clear_mm + line.max_length_mm + line.travel_mm(grace_ns)
        self._unsteady = False
        self._least_speed = line.min_speed / SECOND
        self._spare_ns = line.verdict_ns + line.cycle_ns

    def polled(self, event: PlcPolled) -> None:
        now, belt = event.now, self.belt
        belt.add(event.sampled_ns, event.belt_mm)
        if self._first_mm is None:
            self._first_mm = event.belt_mm
        was_unsteady, self._unsteady = self._unsteady, bool(event.flags & UNSTEADY)
        if self._unsteady and not was_unsteady:
            for each in self.items.values():
                self._misplace(each)
        for lane, tag in event.delivered:
            item = self._lanes[lane].by_tag.get(tag)
            if item and item.released_ns is not None:
                item.link_wait_ms["verdict"] = (now - item.released_ns) / MS
        for entry in event.entries:
            if type(entry) is Born:
                self._born(now, entry)
            elif type(entry) is Reported:
                self._reported(now, entry)
            elif type(entry) is Tail and (last := self._lanes[entry.lane].last):
                last.trail_mm = entry.trail_mm
        if event.drained:
            self._heard_mm = belt.top_mm
            self.recorded.clear()  # all that the last run left unacknowledged has been read
        self.watch.advance(now)
        while self._followers.next_at <= self._heard_mm:
            self.progressed(now, self._followers.pop())
        soon_mm = belt.ahead(now + self._line.verdict_ns)
        while self._deadlines.next_at <= soon_mm:
            if (item := self._deadlines.pop()).released_ns is None:
                self._expire(now, item)
        while self._overdue.next_at <= self._heard_mm:
            if (item := self._overdue.pop()).number in self.items:
                self._close(now, item, None, Reason.REPORT_LOST)

    def deadline_ns(self, item: Item) -> HostNs:
        """When a result must be in, if the belt keeps its speed."""
        belt = self.belt
        left_mm = item.lead_mm + self._line.commit_mm - belt.at_mm
        speed = belt.speed if belt.speed > self._least_speed else self._least_speed
        return belt.sampled_ns + int(left_mm / speed) - self._spare_ns

    def progressed(self, now: HostNs, item: Item) -> None:
        """Release the item's verdict, once it and its close neighbours all have one."""
        if item.verdict is None or item.released_ns is not None:
            return
        if item.decided_ns is None:
            item.decided(now, self.deadline_ns(item))
        if not (item.before or item.after) and self._follower_known(item):
            self._release(now, [item])  # as most are
            return
        run = crowding.waiting_run(item)
        if not all(member.verdict for member in run):
            return
        if not self._follower_known(run[-1]):
            self._followers.add(run[-1].trail_mm + self._follower_known_mm, run[-1])
        elif crowding.go_together(run):
            self._release(now, run)
        else:
            for member in run:
                crowding.keep_apart(self._line, member, follower_known=True)
                self._release(now, [member])

    def leading_mm(self, short_of_mm: Mm) -> Mm | None:
        """How far past the eye the foremost item is that has yet to clear a place."""
        at_mm = self.belt.at_mm
        coming = [i.lead_mm for i in self.items.values() if at_mm - i.trail_mm < short_of_mm]
        return at_mm - min(coming) if coming else None

    def abandon(self, now: HostNs, reason: Reason) -> None:
        for item in list(self.items.values()):
            self._close(now, item, None, reason)

    def _born(self, now: HostNs, born: Born) -> None:
        line = self._line
        self._catch_up(now, born.lane, born.tag)
        if born.edges_mm is None and (born.lane, born.tag) in self.recorded:
            self._lanes[born.lane].next_tag = (born.tag + 1) % TAGS
            return
        forerunner = self._lanes[born.lane].last
        item = self._admit(now, born.lane, born.tag, born.edges_mm)
        if forerunner:
            self.progressed(now, forerunner)  # it may have been waiting to hear of its follower
        if item.length_mm is None:
            return
        item.seen_ns = self.belt.time_at(item.lead_mm)
        item.link_wait_ms["tag"] = (now - self.belt.time_at(item.trail_mm + line.merge_gap_mm)) / MS
        if self._unsteady:
            self._misplace(item)
        elif born.too_long:
            item.withhold(line.failsafe_exit, Reason.TOO_LONG)
        elif item.length_mm < self._shortest_mm:
            item.withhold(line.failsafe_exit, Reason.TOO_SHORT)
        elif self._health.situation.wish is Wish.BYPASS:
            item.withhold(line.failsafe_exit, Reason.BYPASS)
        elif item.lead_mm < (self._first_mm or 0.0) + self._worst_overhang_mm:
            item.withhold(line.failsafe_exit, Reason.LINK_LOST)  # its forerunner is unknown
        elif item.plan.stations:
            self.watch.expect(item)
        else:
            self._judge.settle(item)
        self.progressed(now, item)

    def _misplace(self, item: Item) -> None:
        item.misplaced = True
        if item.released_ns is None:
            item.withhold(self._line.failsafe_exit, Reason.BELT_UNSTEADY)

    def _catch_up(self, now: HostNs, lane: int, tag: int) -> None:
        """Tags are consecutive, so a jump shows births that overflowed."""
        while (skipped := self._lanes[lane].next_tag) not in (None, tag):
            self._admit(now, lane, skipped or 0, None)

    def _admit(self, now: HostNs, lane_index: int, tag: int, edges: tuple[Mm, Mm] | None) -> Item:
        line, lane = self._line, self._lanes[lane_index]
        if forgotten := lane.by_tag.get(tag):
            self._close(now, forgotten, None, Reason.REPORT_LOST)
        item = self._new_item(now, lane_index, tag)
        if edges:
            item.lead_mm, item.trail_mm = edges
            item.length_mm = item.trail_mm - item.lead_mm
            item.overhang_mm = line.overhang_mm(item.length_mm)
            self._deadlines.add(item.lead_mm + line.commit_mm, item)
        else:
            item.lead_mm = item.trail_mm = self.belt.top_mm
            item.overhang_mm = self._worst_overhang_mm
            item.withhold(line.failsafe_exit, Reason.LINK_LOST)
            item.released_ns = now
        if lane.last:
            item.bare_mm = item.lead_mm - lane.last.trail_mm
            crowding.link(lane.last, item)
        self.items[item.number] = lane.by_tag[tag] = lane.last = item
        lane.next_tag = (tag + 1) % TAGS
        self._overdue.add(item.lead_mm + self._report_mm, item)
        return item

    def _bare_behind_mm(self, item: Item) -> Mm:
        lane = self._lanes[item.lane]
        if lane.last is item:  # an item may be in the eye, with no tag yet
            return max(self._heard_mm - self._follower_known_mm - item.trail_mm, 0.0)
        follower = lane.by_tag.get((item.tag + 1) % TAGS)
        return follower.bare_mm if follower else 0.0

    def _follower_known(self, item: Item) -> bool:
        return (
            self._lanes[item.lane].last is not item
            or self._heard_mm >= item.trail_mm + self._follower_known_mm
        )

    def _expire(self, now: HostNs, item: Item) -> None:
        self._judge.expire(item)
        self.progressed(now, item)
        if item.released_ns is None:
            crowding.keep_apart(self._line, item, self._follower_known(item))
            self._release(now, [item])

    def _release(self, now: HostNs, run: list[Item]) -> None:
        for item in run:
            item.released_ns = now
        verdict = run[0].verdict
        if verdict and verdict.exit != self._line.failsafe_exit:
            self._out.append(SendVerdicts(run[0].lane, tuple([i.tag for i in run]), verdict.exit))

    def _reported(self, now: HostNs, report: Reported) -> None:
        lane = self._lanes[report.lane]
        item = lane.by_tag.get(report.tag)
        if item is None:
            if (report.lane, report.tag) in self.recorded:
                self.recorded.remove((report.lane, report.tag))  # it died before acknowledging
                return
            if lane.next_tag is not None and (report.tag - lane.next_tag) % TAGS < TAGS // 2:
                self._catch_up(now, report.lane, report.tag)
                item = self._admit(now, report.lane, report.tag, None)
            else:
                earlier = self._new_item(now, report.lane, report.tag)
                self._close(now, earlier, report.exit, Reason.EARLIER_RUN, report.confirmed)
                return
        reason, left_by = report.reason, report.exit
        if alarm := REPORT_ALARMS.get(reason):
            name = self._line.exit_names[item.verdict.exit] if item.verdict else ""
            self._health.flash(now, alarm, subject=name * (alarm is Alarm.UNCONFIRMED))
        if reason in WITHHELD and (item.before or item.after):
            left_by = None  # it was to be blown together with a neighbour, whose blast may come
        if item.misplaced and report.exit in (BELT_END, None):
            item.disown(self._line.failsafe_exit, Reason.BELT_UNSTEADY)
        elif item.released_ns is None:
            item.withhold(self._line.failsafe_exit, Reason.LINK_LOST)
        elif item.verdict and item.verdict.exit != report.exit:
            reason = reason or Reason.VERDICT_LATE
        self._close(now, item, left_by, reason, report.confirmed)

    def _close(
        self,
        now: HostNs,
        item: Item,
        left_by: int | None,
        reason: Reason | None,
        confirmed: bool = False,
    ) -> None:
        if self.items.pop(item.number, None):
            del self._lanes[item.lane].by_tag[item.tag]
        if item.released_ns is None:
            item.withhold(self._line.failsafe_exit, reason or Reason.LINK_LOST)
            item.released_ns = now
        item.before = None  # or a dense stream would be one chain that is never freed
        result = UNBLOWN.get(left_by) or (Result.LEFT if confirmed else Result.FIRED)
        self._out.append(item.record(now, self._line, result, left_by, reason))
