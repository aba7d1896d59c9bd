"""The PLC's side of the protocol: the simulator's PLC, and the yardstick for any other."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from sorter.core.agenda import Agenda
from sorter.core.events import PlcFlag
from sorter.core.line import BELT_END, TAGS
from sorter.core.wire import COMMAND_WORDS, MAX_REGISTERS, STATUS_WORDS
from sorter.plc import registers as reg
from sorter.plc.eye import NEVER, Eye
from sorter.plc.geometry import Geometry
from sorter.plc.jets import Jets, Slot, Stage
from sorter.plc.registers import WORD, Notice, StreamKind, VerdictKind, split, word
from sorter.plc.stream import Stream

SPEED_EVERY_MS = 20
SPEED_SAMPLES = 3


class Plc:
    """Has no clock and does no I/O: its owner calls `step`, `eye`, `read` and `write`.

    `pulse(lane, exit, ms)` must hold a valve's output on for `ms` from now; 0 turns it off.
    Counts are whole numbers here, and wrap only in the registers.
    """

    def __init__(
        self, pulse: Callable[[int, int, int], None], boot: int = 1, kept: Geometry | None = None
    ) -> None:
        """`kept` is the geometry from before a restart, so that no item passes untagged."""
        self.boot = boot
        self.geometry: Geometry | None = None
        self.next_tags: list[int] = []
        self.due_count = NEVER  # `step` has nothing to do before this count or `due_ms`
        self.due_ms = 0
        self._pulse = pulse
        self._eyes: list[Eye] = []
        self._slots: list[dict[int, Slot]] = []
        self._agenda: Agenda[Slot] = Agenda()
        self._stream = Stream()
        self._staged = [0] * reg.GEOMETRY_WORDS
        self._now = self._count = 0
        self._top = -NEVER
        self._samples: deque[tuple[int, int]] = deque(maxlen=SPEED_SAMPLES)
        self._jets: Jets | None = None
        self._levels: dict[int, bool] = {}
        self._too_fast = self._jammed = self._wanted = self._unread = False
        self._full_lanes = 0
        self._echo = 0
        self._heard = -NEVER
        if kept:
            self._apply(kept)

    @property
    def permit(self) -> bool:
        """The feeder permit output."""
        return (
            self._wanted
            and self.geometry is not None
            and self._now - self._heard <= self.geometry.heartbeat
            and not (self._full_lanes or self._too_fast or self._jammed)
        )

    def bound_for(self, lane: int, tag: int) -> int | None:
        slot = self._slots[lane].get(tag)
        return slot.exit if slot else None

    def step(self, now_ms: int, count: int) -> None:
        self._now, self._count = now_ms, count
        if count >= self._top:
            if self._unread:
                self._read_eyes()
            self._top = count
        if now_ms >= self.due_ms:
            self._measure_speed()
        if self._top >= self.due_count:
            for eye in self._eyes:
                eye.step(self._top)
            while self._agenda.next_at <= self._top:
                self._advance(self._agenda.pop())
            self._plan()

    def eye(self, lane: int, blocked: bool, count: int) -> None:
        """An eye's level. Behind the highest count, it counts only if it lasts until then."""
        if self._unread and count > self._top:
            self._read_eyes()
        self._levels[lane], self._unread = blocked, True
        if count >= self._top:
            self._top = count
            self._read_eyes()

    def read(self, address: int, count: int) -> list[int] | None:
        """Function 3. None stands for an illegal address."""
        if address + count <= MAX_REGISTERS:
            stream, ticks = self._stream, self._count
            words = [
                reg.VERSION << 8 | self._flags(), self.boot, self._echo, self._now & WORD,
                ticks >> 16 & WORD, ticks & WORD, stream.position, len(stream.words),
                stream.overflow, *stream.words[: max(address + count - STATUS_WORDS, 0)],
            ]  # fmt: skip
            return (words + [0] * (address + count - len(words)))[address : address + count]
        start = address - reg.ACTIVE_GEOMETRY.address
        if 0 <= start <= reg.GEOMETRY_WORDS - count:
            words = self.geometry.words() if self.geometry else [0] * reg.GEOMETRY_WORDS
            return words[start : start + count]
        return None

    def write(self, address: int, values: Sequence[int]) -> bool:
        """Function 16. False stands for an illegal address."""
        if address == reg.COMMAND.address and COMMAND_WORDS <= len(values) <= MAX_REGISTERS:
            self._command(values)
            return True
        start = address - reg.GEOMETRY.address
        if 0 <= start <= reg.GEOMETRY_WORDS - len(values):
            self._staged[start : start + len(values)] = values
            return True
        return False

    def _read_eyes(self) -> None:
        self._unread = False
        for lane, eye in enumerate(self._eyes):
            eye.edge(self._top, self._levels.get(lane, False))
        self._plan()

    def _command(self, values: Sequence[int]) -> None:
        boot, sequence, acknowledged, control = values[:COMMAND_WORDS]
        if boot != self.boot or sequence == self._echo:
            return
        # After a silence a verdict could be for an earlier holder of its tag.
        fresh = self.geometry and self._now - self._heard <= self.geometry.heartbeat
        self._echo, self._heard = sequence, self._now
        self._wanted = bool(control & reg.PERMIT)
        self._stream.acknowledge(acknowledged)
        if control & reg.APPLY_GEOMETRY and self._empty():
            self._apply(Geometry.from_words(self._staged))
        lane, taken = 0, False
        for value in values[COMMAND_WORDS : COMMAND_WORDS + (control & 0xFF if fresh else 0)]:
            kind, exit_, tag = split(value)
            if kind == VerdictKind.LANE:
                lane = tag
            elif kind == VerdictKind.ALONE or taken:
                taken = self._take(lane, tag, exit_)

    def _take(self, lane: int, tag: int, exit_: int) -> bool:
        if not self.geometry or lane >= len(self._slots) or exit_ > self.geometry.jets:
            return False
        slot = self._slots[lane].get(tag)
        if slot is None:
            return False
        if slot.stage is Stage.OPEN and not slot.too_long:
            slot.exit = exit_
        return slot.exit == exit_  # so that a repeated write leaves a chain as it was

    def _apply(self, geometry: Geometry) -> None:
        if geometry.jets != len(geometry.valves) or geometry.failsafe > geometry.jets:
            return
        self.geometry, self._jets = geometry, Jets(geometry, self._pulse)
        self._unread = self._top > -NEVER
        lanes = range(geometry.lanes)
        self._eyes = [Eye(geometry, partial(self._born, i), partial(self._tail, i)) for i in lanes]
        self._slots = [{} for _ in lanes]
        self.next_tags = (self.next_tags + [0] * geometry.lanes)[: geometry.lanes]
        self._stream.fit(geometry.lanes, geometry.slots)

    def _born(self, lane: int, lead: int, trail: int, too_long: bool) -> None:
        assert self.geometry
        tag, slots = self.next_tags[lane], self._slots[lane]
        self.next_tags[lane] = (tag + 1) % TAGS
        notice = Notice.BORN_TOO_LONG if too_long else Notice.BORN
        self._stream.add(lane, word(StreamKind.NOTICE, notice, tag), lead & WORD, trail & WORD)
        if len(slots) >= self.geometry.slots or tag in slots:
            self._stream.add(lane, word(StreamKind.NOTICE, Notice.REGISTER_FULL, tag))
            return
        slots[tag] = Slot(lane, tag, lead, trail, too_long, self.geometry.failsafe)
        self._full_lanes += len(slots) == self.geometry.slots
        self._agenda.add(lead + self.geometry.commit, slots[tag])

    def _tail(self, lane: int, trail: int) -> None:
        tag = (self.next_tags[lane] - 1) % TAGS
        self._stream.add(lane, word(StreamKind.NOTICE, Notice.TAIL, tag), trail & WORD)

    def _advance(self, slot: Slot) -> None:
        assert self._jets
        if slot.exit == BELT_END:
            self._report(slot, StreamKind.NOTICE, Notice.PASSED)
        elif (due := self._jets.advance(slot, self._now, self._top)) is not None:
            self._agenda.add(due, slot)
        elif slot.doubt:
            self._report(slot, StreamKind.NOTICE, slot.doubt)
        else:
            self._report(slot, StreamKind.FIRED, slot.exit)

    def _report(self, slot: Slot, kind: int, detail: int) -> None:
        assert self.geometry
        slots = self._slots[slot.lane]
        self._full_lanes -= len(slots) == self.geometry.slots
        del slots[slot.tag]
        self._stream.add(slot.lane, word(kind, detail, slot.tag))

    def _measure_speed(self) -> None:
        self.due_ms = self._now + SPEED_EVERY_MS
        self._samples.append((self._now, self._count))
        then, count = self._samples[0]
        if then == self._now or not self.geometry or not self._jets:
            return
        speed = self._jets.speed = (self._count - count) / (self._now - then)
        one_tick = 1 / (self._now - then)
        self._too_fast = self._jets.too_fast = speed - one_tick > self.geometry.fastest / 100
        self._jets.too_slow = speed + one_tick < self.geometry.slowest / 100
        self._jammed = any(eye.jammed(self._top) for eye in self._eyes)

    def _plan(self) -> None:
        self.due_count = int(min(self._agenda.next_at, *[eye.due for eye in self._eyes], NEVER))

    def _empty(self) -> bool:
        return not any(self._slots) and all(eye.idle for eye in self._eyes)

    def _flags(self) -> int:
        return (
            (self.geometry is not None) * _CONFIGURED
            | self.permit * _PERMIT
            | self._empty() * _BELT_EMPTY
            | (self._full_lanes > 0) * _REGISTER_FULL
            | self._too_fast * _TOO_FAST
            | self._jammed * _EYE_BLOCKED
        )


# Plain integers: arithmetic on the enumeration costs more than the rest of a poll.
_CONFIGURED, _PERMIT, _BELT_EMPTY, _REGISTER_FULL, _TOO_FAST, _EYE_BLOCKED = map(int, PlcFlag)
