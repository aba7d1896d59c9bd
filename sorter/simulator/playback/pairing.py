"""Pairs each item of the live core with the recording's, by lane and tag."""

from collections.abc import Container
from dataclasses import dataclass, field

from sorter.core.bins import ROOM_NS
from sorter.core.controller import Controller
from sorter.core.events import Posted, ReadingDone
from sorter.core.item import Item
from sorter.core.matching import RECENT_MATCHES
from sorter.core.readings import Window
from sorter.core.reasons import Reason
from sorter.core.record import ItemRecord
from sorter.core.units import HostNs
from sorter.daemon.machine import Inside
from sorter.sensing.arrays import Pixels
from sorter.simulator.playback.scout import Scout, Taped

# These tell of a PC, and not of an item or its line.
SLOW = {Reason.LATE, Reason.OVERLOAD}
OF_THE_PC = {*SLOW, Reason.INFERENCE_DOWN}


@dataclass(slots=True)
class Crowd:
    """Items so close that each one's verdict bears on the next."""

    disturbed: bool = False  # one of them cannot be as it was recorded


@dataclass(slots=True, eq=False)
class Pair:
    taped: Taped | None
    item: Item | None = None  # None for one that had its record at once
    runnable: Container[str] = ()  # digests of the models that inference has for it
    incomplete: bool = False  # the recording began or broke off with it on the belt
    unheld: bool = False  # the trace lacks something that its recipe asked for
    born_ns: HostNs = 0  # as recorded
    near_switching: bool = False  # a bin filled or was emptied about when it was judged
    crowd: Crowd = field(default_factory=Crowd)
    # With the devices and inference:
    asked: dict[str, Window] = field(default_factory=dict)  # by view
    answers: dict[tuple[str, int], ReadingDone] = field(default_factory=dict)  # with the attempt
    views: dict[str, Pixels] | None = None
    jobs: dict[int, tuple[str, HostNs, HostNs]] = field(default_factory=dict)
    # With the PLC:
    exit: int | None = None  # that it has taken
    late: bool = False
    posted: Posted | None = None

    def lacks(self) -> None:
        self.unheld = self.crowd.disturbed = True


class Pairing:
    def __init__(self, inside: Inside) -> None:
        self.live: dict[int, Pair] = {}
        self.by_tag: dict[tuple[int, int], Pair] = {}
        self.by_recorded: dict[int, Pair] = {}
        self.now: HostNs = 0  # of the event that is being played, as it was recorded
        self._inside, self._paired = inside, inside.core.last_item
        self._scout: Scout | None = None
        self._known_mm, self._trust_known = float("-inf"), 0
        self._switches, self._switched_ns = 0, float("-inf")

    def begin(self, scout: Scout, recorded: Controller) -> None:
        """`recorded` is the core as the stretch found it."""
        self._scout, self._known_mm, self._trust_known = scout, float("-inf"), 0
        unsettled = recorded.bins.full or self._inside.core.bins.full
        self._switches, self._switched_ns = -1 if unsettled else 0, float("-inf")
        if recorded.health.situation.linked:
            # The live core cannot know what went just before, nor how far a camera was trusted.
            line = recorded.line
            unseen_mm = line.worst_overhang_mm() + line.travel_mm(line.verdict_ns)
            self._known_mm = recorded.tracker.belt.top_mm + unseen_mm
            self._trust_known = scout.before + 2 * RECENT_MATCHES * line.lanes

    def break_off(self) -> None:
        for pair in self.live.values():
            pair.incomplete = True
        self.by_recorded.clear()

    def polled(self, switches: int) -> None:
        if switches != self._switches:
            self._switches, self._switched_ns = switches, self.now

    def of(self, number: int) -> Pair | None:
        self.catch_up()
        return self.live.get(number)

    def catch_up(self) -> None:
        core = self._inside.core
        if core.last_item > self._paired:
            new = [item for item in core.items if item.number > self._paired]
            self._paired = core.last_item
            for item in new:
                self._admit(item)

    def close(self, record: ItemRecord) -> Pair:
        pair = self.live.pop(record.item, None) or self._pair(record.lane - 1, record.tag)
        if self.by_tag.get(key := (record.lane - 1, record.tag)) is pair:
            del self.by_tag[key]
        pair.near_switching = self._switched_ns >= pair.born_ns - ROOM_NS
        if pair.taped:
            self.by_recorded.pop(pair.taped.record.item, None)
        return pair

    def _admit(self, item: Item) -> None:
        pair = self.live[item.number] = self._pair(item.lane, item.tag)
        self.by_tag[item.lane, item.tag] = pair
        pair.item, pair.runnable = item, self._inside.products.current.files
        pair.incomplete |= item.lead_mm < self._known_mm
        if item.before and (before := self.live.get(item.before.number)):
            pair.crowd = before.crowd
        if pair.taped:
            self.by_recorded[pair.taped.record.item] = pair
            pair.crowd.disturbed |= pair.taped.record.reason in OF_THE_PC
        pair.crowd.disturbed |= pair.incomplete

    def _pair(self, lane: int, tag: int) -> Pair:
        assert self._scout
        if not (taped := self._scout.take(lane, tag, self.now)):
            return Pair(None, incomplete=True)
        was = taped.record
        incomplete = (
            was.item <= self._scout.before
            or was.reason in (Reason.EARLIER_RUN, Reason.SHUT_DOWN)
            or (was.item <= self._trust_known and was.reason is Reason.DOUBTFUL_MATCH)
        )
        return Pair(taped, incomplete=incomplete, born_ns=self.now)
