"""One lane of the PLC's shift register: from an item's birth until its blast is queued."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from sorter.core.line import BELT_END, TAGS
from sorter.plc.eye import Eye
from sorter.plc.geometry import Geometry, travelled
from sorter.plc.jets import Jets, Slot
from sorter.plc.registers import WORD, Fitted, Notice, StreamKind, word
from sorter.plc.stream import Stream

Stage = Callable[[Slot, int], None]  # given the count
Schedule = Callable[[int, Stage, Slot], None]  # at a count


@dataclass(slots=True)
class Roll:
    """What the lanes keep in one place, so that a poll need not ask each of them."""

    next_tags: list[int] = field(default_factory=list)
    full: set[int] = field(default_factory=set)  # each then tracks no new item until it is empty


class Lane:
    def __init__(
        self,
        number: int,
        geometry: Geometry,
        jets: Jets,
        stream: Stream,
        schedule: Schedule,
        roll: Roll,
    ) -> None:
        self.slots: dict[int, Slot] = {}
        self.eye = Eye(geometry, self._born, self._tail)
        self.second_eye = Eye(geometry, self._seen_again, lambda _: None)
        self._number, self._geometry, self._jets = number, geometry, jets
        self._stream, self._schedule, self._roll = stream, schedule, roll
        self._checked = bool(geometry.fitted & Fitted.SECOND_EYE)
        self._triggers = bool(geometry.fitted & Fitted.TRIGGER)
        self._unseen: deque[Slot] = deque()

    @property
    def next_tag(self) -> int:
        return self._roll.next_tags[self._number]

    def take(self, tag: int, exit_: int) -> bool:
        slot = self.slots.get(tag)
        if slot is None or slot.too_long or exit_ > self._geometry.jets:
            return False
        if slot.open:
            slot.exit = exit_
        return slot.exit == exit_  # so that a repeated write leaves a chain as it was

    def _lag(self) -> int:
        return travelled(self._jets.speed, self._geometry.eye_lag)

    def _born(self, lead: int, trail: int, too_long: bool) -> None:
        geometry, tag, length = self._geometry, self.next_tag, trail - lead
        self._roll.next_tags[self._number] = (tag + 1) % TAGS
        lead -= self._lag()
        notice = Notice.BORN_TOO_LONG if too_long else Notice.BORN
        self._notice(notice, tag, lead & WORD, lead + length & WORD)
        if self._number in self._roll.full:
            self._notice(Notice.REGISTER_FULL, tag)
            return
        unseen = self._checked
        slot = self.slots[tag] = Slot(
            self._number, tag, lead, lead + length // 2, length, too_long, geometry.failsafe, unseen
        )
        if (tag + 2 - geometry.slots) % TAGS in self.slots:
            self._roll.full.add(self._number)
        if unseen:
            self._unseen.append(slot)
        if self._triggers:
            at = lead + geometry.trigger - geometry.horizon
            self._schedule(at, self._jets.queue_trigger, slot)
        self._schedule(lead + geometry.commit, self._commit, slot)

    def _tail(self, trail: int) -> None:
        self._notice(Notice.TAIL, (self.next_tag - 1) % TAGS, trail - self._lag() & WORD)

    def _seen_again(self, lead: int, trail: int, too_long: bool) -> None:
        """Move the nearest item to where the second eye found it."""
        geometry = self._geometry
        centre = lead - self._lag() + (trail - lead) // 2 - geometry.second_eye
        while self._unseen and not too_long:
            error = centre - self._unseen[0].centre
            if error < -geometry.window:
                return
            slot = self._unseen.popleft()
            if error <= geometry.window:
                slot.centre, slot.unseen = centre, False
                return

    def _commit(self, slot: Slot, count: int) -> None:
        slot.open = False
        if self._unseen and self._unseen[0] is slot:
            self._unseen.popleft()
        if slot.exit == BELT_END or slot.unseen:
            self._notice(Notice.PASSED if slot.exit == BELT_END else Notice.UNSEEN, slot.tag)
            self._free(slot)
        else:
            offset = self._geometry.valves[slot.exit - 1].offset
            self._schedule(slot.centre + offset - self._geometry.horizon, self._aim, slot)

    def _aim(self, slot: Slot, count: int) -> None:
        self._jets.queue_blast(slot, count)
        self._free(slot)

    def _free(self, slot: Slot) -> None:
        del self.slots[slot.tag]
        if not self.slots:
            self._roll.full.discard(self._number)

    def _notice(self, notice: Notice, tag: int, *counts: int) -> None:
        self._stream.add(self._number, word(StreamKind.NOTICE, notice, tag), *counts)
