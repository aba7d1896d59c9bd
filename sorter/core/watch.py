"""Gets each item on the belt one confirmed reading from each station.

The first window is predicted and sent ahead, so the device answers the moment it has the
reading and the model runs at once. The answer is then checked against the belt's real travel.
If it fails, or there was none, a second window is cut from that travel after the fact.
"""

from collections.abc import Callable

from sorter.core.agenda import Agenda
from sorter.core.alarms import Alarm
from sorter.core.belt import Belt
from sorter.core.commands import Command
from sorter.core.events import ReadingDone
from sorter.core.health import Health
from sorter.core.item import Item
from sorter.core.judge import CONTRADICTING, DO_WITHOUT_NS, UNUSABLE, Judge
from sorter.core.line import Line, Station
from sorter.core.matching import Trust, doubt, passage
from sorter.core.readings import Colour, Reading, Window
from sorter.core.reasons import Reason
from sorter.core.units import MS, SECOND, HostNs, Mm
from sorter.core.views import station_of

PREDICTED, AFTER_THE_FACT = 1, 2
PREDICTION_SLACK_NS = MS // 2
PATIENCE_NS = 50 * MS  # for a predicted window; the second one waits until the deadline
LONG_WINDOW_NS = 200 * MS
MAX_TRACK_POINTS = 64
ROUNDING_MM = 0.001


class Watch:
    def __init__(
        self,
        line: Line,
        belt: Belt,
        judge: Judge,
        health: Health,
        deadline_ns: Callable[[Item], HostNs],
        progressed: Callable[[HostNs, Item], None],
        bare_behind_mm: Callable[[Item], Mm],
        out: list[Command],
    ) -> None:
        self._line, self._belt, self._judge, self._health = line, belt, judge, health
        self._deadline_ns, self._progressed, self._out = deadline_ns, progressed, out
        self._bare_behind_mm = bare_behind_mm
        self._trust = {name: Trust() for station in line.stations for name in station.devices}
        self._slack_mm = line.bend_mm() + line.travel_mm(PREDICTION_SLACK_NS)
        self._lookahead_ns = 5 * line.cycle_ns // 2
        self._coming: Agenda[tuple[Item, Station]] = Agenda()
        self._missed: Agenda[tuple[Item, Station]] = Agenda()
        self._silent: Agenda[tuple[Item, Station]] = Agenda()
        spare_ns = line.verdict_ns + line.cycle_ns + DO_WITHOUT_NS
        self._give_up_mm = line.commit_mm - line.travel_mm(spare_ns)
        self._unchecked: Agenda[tuple[Item, Station, Reading]] = Agenda()

    def expect(self, item: Item) -> None:
        for station in item.views.values():
            low, high = passage(self._line, station, item)
            # A photo can be taken as the item enters; a spectrum is whole only as it leaves.
            self._coming.add(low if station.kind == "camera" else high, (item, station))
            if item.plan.optional and station_of(station.name) in item.plan.optional:
                self._silent.add(item.lead_mm + self._give_up_mm, (item, station))

    def advance(self, now: HostNs) -> None:
        belt = self._belt
        while self._unchecked.next_at <= belt.sampled_ns:
            item, station, reading = self._unchecked.pop()
            self._check(now, item, station, reading)
        soon = belt.ahead(now + self._lookahead_ns)
        while self._coming.next_at <= soon:
            item, station = self._coming.pop()
            self._ask(now, item, station, PREDICTED)
        while self._missed.next_at <= belt.top_mm:
            self._ask(now, *self._missed.pop(), AFTER_THE_FACT)
        while self._silent.next_at <= belt.top_mm:
            item, station = self._silent.pop()
            if item.verdict is None and not item.has_done_with(station.name):
                item.attempts[station.name] = AFTER_THE_FACT
                self._miss(now, item, station, Reason.NO_READING)

    def answered(self, item: Item, event: ReadingDone) -> None:
        station, reading = item.views[event.station], event.result
        if reading is None:
            self._miss(event.now, item, station, event.reason)
            return
        self._judge.offer(event.now, item, station.name, reading, self._deadline_ns(item))
        if reading.end_ns <= self._belt.sampled_ns:
            self._check(event.now, item, station, reading)
        else:
            self._unchecked.add(reading.end_ns, (item, station, reading))
        self._progressed(event.now, item)

    def _ask(self, now: HostNs, item: Item, station: Station, attempt: int) -> None:
        asked = item.attempts.get(station.name, 0) >= attempt
        if item.verdict is not None or asked or item.has_done_with(station.name):
            return
        item.attempts[station.name] = attempt
        device = station.devices[item.lane]
        if device in self._health.down:
            self._miss(now, item, station, Reason.DEVICE_DOWN)
            return
        margin = self._slack_mm
        if attempt == AFTER_THE_FACT:
            margin = self._belt.bend_mm(*passage(self._line, station, item)) + ROUNDING_MM
        low, high = passage(self._line, station, item, margin)
        points = self._belt.track(low, high, SECOND) if low < high else []
        if not points:
            self._miss(now, item, station, Reason.NO_READING)
            return
        start, end = points[0][0], points[-1][0]
        give_up = end + PATIENCE_NS if attempt == PREDICTED else self._deadline_ns(item)
        if attempt == PREDICTED and end - start > LONG_WINDOW_NS:
            # A slow belt may speed up, and the second try must not wait for this one to run out.
            self._missed.add(passage(self._line, station, item)[1], (item, station))
        track: tuple[tuple[HostNs, float], ...] = ()
        colours: tuple[Colour, ...] = ()
        size, bare, gaps = 0, None, (0.0, 0.0)
        name = station_of(station.name)
        if station.kind == "camera":
            centre = (item.lead_mm + item.trail_mm) / 2 + station.offset_mm
            thinned = [*points[: -1 : 1 + len(points) // MAX_TRACK_POINTS], points[-1]]
            track = tuple([(time, travel - centre) for time, travel in thinned])
            size, colours = item.plan.photo_px(name), item.plan.colours(station.name)
            gaps = self._bare_behind_mm(item), item.bare_mm
        elif device in self._health.referenced:
            bare = self._bare_ns(item, station)
        length = item.trail_mm - item.lead_mm
        self._out.append(
            Window(
                item.number, station.name, device, item.lane, attempt,
                start, end, give_up, track, length, size, colours, bare, item.plan.whole(name),
                gaps,
            )
        )  # fmt: skip

    def _bare_ns(self, item: Item, station: Station) -> tuple[HostNs, HostNs] | None:
        """When the station saw only belt, just ahead of the item."""
        line = self._line
        lead = item.lead_mm + station.offset_mm
        unseen_mm = self._belt.bend_mm(lead - line.max_length_mm, lead)  # as when the link was down
        margin = station.extent_mm / 2 + line.reading_errors_mm[station.offset_mm]
        margin += max(self._slack_mm, unseen_mm)
        low, high = lead - min(item.bare_mm - margin, margin + line.max_length_mm), lead - margin
        points = self._belt.track(low, high, SECOND) if low < high else []
        if not points or self._health.covered(points[0][0], points[-1][0]):
            return None
        return points[0][0], points[-1][0]

    def _check(self, now: HostNs, item: Item, station: Station, reading: Reading) -> None:
        if item.verdict is not None:
            return
        reason = doubt(self._line, self._belt, station, item, reading)
        if station.kind != "camera" and self._health.covered(reading.start_ns, reading.end_ns):
            reason = Reason.NO_REFERENCE
        if reason:
            self._judge.withdraw(item, station.name)
            self._miss(now, item, station, reason)
            return
        self._health.count_window(now, station.devices[item.lane], missed=False)
        if self._note(now, item, station, contradicts=False):
            item.confirmed.add(station.name)
            self._judge.settle(item)
        else:
            item.withhold(self._line.failsafe_exit, Reason.DOUBTFUL_MATCH)
        self._progressed(now, item)

    def _miss(self, now: HostNs, item: Item, station: Station, reason: Reason) -> None:
        if reason in UNUSABLE:
            self._health.count_window(now, station.devices[item.lane], missed=True)
        if item.attempts[station.name] == PREDICTED:
            if reason in CONTRADICTING:
                item.doubts[station.name] = reason
            self._missed.add(passage(self._line, station, item)[1], (item, station))
            return
        if reason in CONTRADICTING:
            self._note(now, item, station, contradicts=True)
        self._judge.lost(now, item, station.name, reason, self._deadline_ns(item))
        self._progressed(now, item)

    def _note(self, now: HostNs, item: Item, station: Station, contradicts: bool) -> bool:
        if station.kind != "camera":
            return True
        device = station.devices[item.lane]
        trust = self._trust[device]
        if contradicts or not station.view[0]:  # an item agrees once, however many views it has
            trust.note(contradicts)
        self._health.set(now, Alarm.READINGS_CONTRADICT, not trust.trusted, device)
        return trust.trusted
