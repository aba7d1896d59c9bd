"""The core's one door: an event in, commands out."""

from sorter.core import events
from sorter.core.alarms import Alarm
from sorter.core.beltless import Beltless
from sorter.core.bins import Bins
from sorter.core.commands import Command
from sorter.core.events import PlcFlag
from sorter.core.health import Health
from sorter.core.item import Item
from sorter.core.judge import Judge
from sorter.core.line import Line
from sorter.core.modes import Wish
from sorter.core.reasons import Reason
from sorter.core.record import GapRecord, ItemRecord
from sorter.core.reject_share import RejectShare
from sorter.core.renewal import Renewal
from sorter.core.rules import Plan
from sorter.core.stall import Stall
from sorter.core.streaks import Streaks
from sorter.core.tracker import Tracker
from sorter.core.units import SECOND, HostNs, Mm
from sorter.core.views import views_of

FLAG_ALARMS = {
    PlcFlag.REGISTER_FULL: Alarm.REGISTER_FULL,
    PlcFlag.TOO_FAST: Alarm.TOO_FAST,
    PlcFlag.EYE_BLOCKED: Alarm.EYE_BLOCKED,
    PlcFlag.LOW_AIR: Alarm.LOW_AIR,
    PlcFlag.UNSTEADY: Alarm.BELT_UNSTEADY,
}


class Controller:
    def __init__(self, line: Line, plan: Plan, wish: Wish = Wish.START, last_item: int = 0) -> None:
        self.line, self.plan, self.lot = line, plan, 0
        self._views = views_of(line, plan)
        self._out: list[Command] = []
        devices = {name for s in line.stations if s.name in plan.stations for name in s.devices}
        optional = {name for s in line.stations if s.name in plan.optional for name in s.devices}
        self.health = Health(devices, wish, self._out, optional)
        self.bins = Bins(line, self.health)
        self.judge = Judge(line.failsafe_exit, self.health, self.bins, self._out)
        self.tracker = self._new_tracker()
        self._beltless = Beltless(line, self.judge, self.health, self._out)
        self.renewal = Renewal(
            line, self.health, self._leading_mm, lambda: self.tracker.belt.speed, self._out
        )
        self._stall, self._streaks = Stall(line, self.health), Streaks(line, self.health)
        self._rejects = RejectShare(self.health)
        self.last_item = last_item
        self._flags = self._dropped = 0
        self._boot: int | None = None
        self._earlier: events.Resumed | None = None
        self._heard_ns: HostNs | None = None  # all items from before this are known
        self._gap: Reason | None = None  # to be recorded once items are known again

    @property
    def in_flight(self) -> int:
        return len(self.tracker.items) + len(self._beltless.items)

    @property
    def items(self) -> list[Item]:
        return [*self.tracker.items.values(), *self._beltless.items.values()]

    def handle(self, event: events.Event) -> list[Command]:
        # Exact types, as an `isinstance` that fails is slow for a `Struct`.
        if type(event) is events.PlcPolled:
            self._polled(event)
        elif type(event) is events.ReadingDone:
            self._reading_done(event)
        elif type(event) is events.Inferred:
            self._inferred(event)
        else:
            self._occasional(event)
        for command in self._out:
            if type(command) is ItemRecord:
                self._streaks.recorded(command)
                self._rejects.recorded(command, self.plan)
        commands = self._out.copy()
        self._out.clear()
        return commands

    def _polled(self, event: events.PlcPolled) -> None:
        if event.flags != self._flags:
            self._flags = event.flags
            for flag, alarm in FLAG_ALARMS.items():
                self.health.set(event.now, alarm, bool(event.flags & flag.value))
        if event.full_bins or self.bins.full:
            self.bins.polled(event.now, event.full_bins, self.plan)
        if event.lost:
            self._gap = self._gap or Reason.REPORT_LOST  # tags count such items only up to 1024
            self.health.flash(event.now, Alarm.REPORTS_LOST, f"{event.lost} entries overflowed")
        self.tracker.polled(event)
        if not self.line.estimated:  # such a belt's stop is the PLC's to tell
            self._stall.polled(event.now, event.sampled_ns, self.tracker.belt.top_mm)
        if self.renewal.busy:
            self.renewal.advance(event.now)
        if event.drained:
            self._caught_up(event.now, event.sampled_ns)

    def _caught_up(self, now: HostNs, heard_ns: HostNs) -> None:
        if self._gap:
            # An item that was then still in the eye had not been announced.
            from_ns = (self._heard_ns or 0) - int(
                SECOND * self.line.longest_mm() / self.line.min_speed
            )
            self._out.append(GapRecord(now, from_ns, self._gap))
        self._gap, self._heard_ns = None, heard_ns

    def _linked(self, event: events.LinkChanged) -> None:
        self.health.situation.linked |= event.up
        if not event.up:
            self.health.alarms.pop((Alarm.LINK_LOST, ""), None)  # its cause may be news
        self.health.set(event.now, Alarm.LINK_LOST, not event.up, why=event.detail)
        self._boot = event.boot
        if event.up and (earlier := self._earlier):
            self._earlier = None
            if event.boot is not None and event.boot == earlier.boot and not event.new_boot:
                self._heard_ns = earlier.heard_ns
                self.tracker.recorded = set(earlier.recorded)
            else:
                # Nothing remembers the items that were on the belt when that run ended.
                on_belt_ns = int(SECOND * self.line.clear_mm / self.line.min_speed)
                self._gap, self._heard_ns = Reason.SHUT_DOWN, earlier.heard_ns - on_belt_ns
        if event.boot is None and not event.up and self._heard_ns is not None:
            self._gap = self._gap or Reason.LINK_LOST  # a mailbox keeps no backlog
        elif event.boot is None and event.up:
            self._caught_up(event.now, event.now)

    def _reading_done(self, event: events.ReadingDone) -> None:
        on_belt = self.tracker.items.get(event.item)
        item = on_belt or self._beltless.items.get(event.item)
        if not item or item.verdict or item.has_done_with(event.station):
            return
        if item.attempts.get(event.station) == event.attempt:
            (self.tracker.watch if on_belt else self._beltless).answered(item, event)

    def _inferred(self, event: events.Inferred) -> None:
        owner = self.tracker if event.item in self.tracker.items else self._beltless
        item = owner.items.get(event.item)
        if item and not item.verdict:
            if event.output is None and event.reason is Reason.MODEL_FAILED:
                self._model_failed(event.now, item, event.job)
            self.judge.inferred(item, event, owner.deadline_ns(item))
            if item.verdict and event.output is None and event.reason is Reason.OVERLOAD:
                self.health.flash(event.now, Alarm.OVERLOAD)
            owner.progressed(event.now, item)

    def _model_failed(self, now: HostNs, item: Item, job: int) -> None:
        if job in item.jobs:
            self.health.flash(now, Alarm.MODEL_FAILING, subject=item.jobs[job][0].name)

    def _occasional(self, event: events.Event) -> None:
        now, health = event.now, self.health
        match event:
            case events.Tick():
                health.expire(now)
                self._beltless.advance(now)
                self.renewal.advance(now)
            case events.ReferenceState():
                self.renewal.changed(event)
            case events.ReferenceTaken():
                self.renewal.taken(event)
            case events.ReferenceAsked():
                self.renewal.begin(now, event.shades)
            case events.Triggered():
                self._beltless.triggered(self._new_item(now, event.lane, event.tag), event)
                self._heard_ns = event.start_ns
            case events.Posted():
                self._beltless.posted(event)
            case events.LinkChanged():
                self._linked(event)
            case events.Resumed():
                self._earlier = event
            case events.PlcRestarted():
                self.tracker.abandon(now, Reason.PLC_RESTARTED)
                if self._heard_ns is not None and (belt := self.tracker.belt).sampled_ns:
                    # With the belt at rest, an item may have stood in the eye for any time.
                    in_eye_mm = self.line.longest_mm() + self.line.merge_gap_mm
                    self._heard_ns = min(self._heard_ns, belt.time_at(belt.top_mm - in_eye_mm))
                self.tracker = self._new_tracker()  # its count has begun again
                self._stall.restarted()
                self._gap = self._gap or Reason.PLC_RESTARTED
                health.flash(now, Alarm.PLC_RESTARTED)
            case events.Gauged():
                self.judge.gauged(event)
            case events.PartChanged():
                health.part_changed(now, event.part, event.up, event.detail)
                if not event.up:
                    self.renewal.forget(now, event.part)
            case events.JournalBehind():
                health.set(now, Alarm.JOURNAL_BEHIND, event.far)
                if event.dropped > self._dropped:
                    self._dropped = event.dropped
                    health.flash(now, Alarm.RECORDS_DROPPED, f"{event.dropped} lost so far")
            case events.Warned() if event.passing:
                health.flash(now, event.alarm, event.why, event.subject)
            case events.Warned():
                health.restate(now, event.alarm, event.subject, event.why)
            case events.LotChanged():
                self.lot = event.lot
                if event.ordinary:
                    self._rejects.lot_began(now, event.lot)
            case events.RecipeChanged():
                if event.plan.digest != self.plan.digest:  # a new model alone should not move it
                    self._rejects.forget(now)
                self.plan, self._views = event.plan, views_of(self.line, event.plan)
                self.bins.review(now, self.plan)
            case events.OperatorAsked():
                health.situation.wish = event.wish
                self._stall.review(now)
                if event.wish is Wish.START:
                    self._streaks.started(now)
            case events.ShutdownAsked():
                health.situation.shutting_down = True
                if event.final:
                    self.tracker.abandon(now, Reason.SHUT_DOWN)
                    self._beltless.abandon(now, Reason.SHUT_DOWN)
        health.review(now)

    def _leading_mm(self, short_of_mm: Mm) -> Mm | None:
        return short_of_mm if self._beltless.items else self.tracker.leading_mm(short_of_mm)

    def _new_tracker(self) -> Tracker:
        return Tracker(self.line, self.judge, self.health, self._new_item, self._out)

    def _new_item(self, now: HostNs, lane: int, tag: int) -> Item:
        self.last_item += 1
        item = Item(self.last_item, lane, tag, self.plan, self._views, now, now)
        item.boot, item.lot = self._boot, self.lot
        return item
