"""The PLC's side of the protocol: the simulator's PLC, the soft PLC, and the S7-200's yardstick."""

from collections.abc import Sequence

from sorter.core.agenda import Agenda
from sorter.core.events import PlcFlag
from sorter.core.line import SPEED_MS
from sorter.core.signals import AIR, CUP, RUNNING, SHUTTER, TILE, Kind, Signal
from sorter.core.wire import COMMAND_WORDS, MAX_REGISTERS
from sorter.plc import registers as reg
from sorter.plc.counting import Cups
from sorter.plc.eye import NEVER, Eye, Eyes
from sorter.plc.geometry import Geometry
from sorter.plc.jets import Jets, Pulse, Slot
from sorter.plc.lane import Lane, Roll, Stage
from sorter.plc.registers import WORD, Fitted, Notice, PulseResult, VerdictKind, split, word
from sorter.plc.stream import Stream

CUPS, FIXED = reg.COUNTINGS.index("cups"), reg.COUNTINGS.index("fixed")
COVERS = ((SHUTTER, reg.SHUTTER, Fitted.SHUTTER.value), (TILE, reg.TILE, Fitted.TILE.value))


class Plc:
    """Has no clock and does no I/O: its owner calls `sense`, `step`, `read` and `write`.

    `pulse(signal, ms)` must hold a valve or trigger on for `ms` from now; 0 turns it off.
    Counts are whole numbers here, and wrap only in the registers.
    """

    def __init__(self, pulse: Pulse, boot: int = 1, kept: Geometry | None = None) -> None:
        """`kept` is the geometry from before a restart, so that no item passes untagged."""
        self.boot = boot
        self.geometry: Geometry | None = None
        self.lanes: list[Lane] = []
        self.roll = Roll()
        self.due_count = NEVER  # `step` has nothing to do before this count or `due_ms`
        self.due_ms = 0
        self._pulse = pulse
        self._eyes = Eyes({})
        self._agenda: Agenda[tuple[Stage, Slot]] = Agenda()
        self._stream = Stream()
        self._staged = [0] * reg.GEOMETRY_WORDS
        self._now = self._count = self._speed = self._measure_ms = 0
        self._top = -NEVER
        self._measured: tuple[int, int] | None = None  # when, and the count then
        self._sampled: int | None = None  # a speed that has yet to be acted on
        self._jets: Jets | None = None
        self._cups: Cups | None = None
        self._levels: dict[Signal, bool] = {}
        self._sensed: dict[Signal, bool] = {}  # since the last step
        self._unread: dict[Signal, bool] = {}  # since the belt fell behind the highest count
        self._trouble = self._unsteady = self._control = self._echo = 0
        self._heard = -NEVER
        self._requests, self._result = 0, PulseResult.NONE
        if kept:
            self._apply(kept)

    @property
    def permit(self) -> bool:
        """The feeder permit output."""
        return self._control & reg.PERMIT != 0 and self._fresh() and not self._troubles()

    @property
    def lamp(self) -> bool:
        return bool(self._control & reg.LAMP or self._troubles()) or not self._fresh()

    @property
    def covers(self) -> set[Signal]:
        """Those of the shutter's and the tile's outputs that are on."""
        if not (self._control & (reg.SHUTTER | reg.TILE) and self.geometry and self._fresh()):
            return set()
        fitted = self.geometry.fitted
        return {signal for signal, bit, fit in COVERS if self._control & bit and fitted & fit}

    def sense(self, signal: Signal, level: bool) -> None:
        """An input's level, which the next `step` acts on."""
        self._sensed[signal] = level

    def step(self, now_ms: int, count: int) -> None:
        """`count` is the encoder's, if there is one."""
        geometry, jets, sensed = self.geometry, self._jets, self._sensed
        rose = []
        for signal in sensed:
            if sensed[signal] and not self._levels.get(signal):
                rose.append(signal)
        self._levels |= sensed
        self._sensed, self._now = {}, now_ms
        estimated = geometry is not None and geometry.counting >= CUPS
        self._count = count = self._counted(count, CUP in rose) if estimated else count
        if self._measured is None or now_ms >= self._measure_ms:
            self._take_speed()
        if not (geometry and jets):
            if self._sampled is not None:
                self._speed, self._sampled = self._sampled, None
            self._top, self.due_ms = max(self._top, count), self._measure_ms
            return
        if rose and geometry.chutes:
            for signal in rose:
                if signal.kind is Kind.CHUTE_EYE:
                    jets.chute_blocked(signal.lane, signal.exit, now_ms)
        due = count >= self.due_count
        # A classic S7-200 has no time for both in one interrupt.
        if due and count >= jets.due_count:
            jets.step(now_ms, count)
        elif self._sampled is not None:
            self._measure(geometry, jets, self._sampled)
            due = True
        if sensed or self._unread:
            self._read_eyes(sensed)
        if count > self._top:
            self._top = count
        elif self._top - count > geometry.back:
            self._forget(geometry, jets)
            return
        if due or sensed or now_ms >= self.due_ms or self._top >= self.due_count:
            self._advance(jets)
        due_ms = now_ms + 1 if estimated or self._sampled is not None else self._measure_ms
        self.due_ms = due_ms if due_ms < jets.due_ms else jets.due_ms

    def read(self, address: int, count: int) -> list[int] | None:
        """Function 3. None stands for an illegal address."""
        start = address - reg.STATUS.address
        if 0 <= start <= MAX_REGISTERS - count:
            stream, ticks = self._stream, self._count
            words = [
                reg.VERSION << 8 | self._flags(), self.boot, self._echo, self._now & WORD,
                ticks >> 16 & WORD, ticks & WORD, stream.position, len(stream.words),
                stream.overflow, self._full_bins(), 0, *stream.words[:reg.STREAM_WINDOW],
            ]  # fmt: skip
            return (words + [0] * (start + count - len(words)))[start : start + count]
        start = address - reg.ACTIVE_GEOMETRY.address
        if 0 <= start <= reg.GEOMETRY_WORDS - count:
            words = self.geometry.words() if self.geometry else []
            return (words + [0] * reg.GEOMETRY_WORDS)[start : start + count]
        start = address - reg.WATCH.address
        if 0 <= start <= reg.WATCH_WORDS - count:
            return self._watched()[start : start + count]
        return None

    def write(self, address: int, values: Sequence[int]) -> bool:
        """Function 16. False stands for an illegal address."""
        if address == reg.COMMAND.address and COMMAND_WORDS <= len(values) <= MAX_REGISTERS:
            self._command(values)
            return True
        if address == reg.PULSE.address and len(values) == len(reg.PULSE.fields):
            self._test(*values)
            return True
        start = address - reg.GEOMETRY.address
        if 0 <= start <= reg.GEOMETRY_WORDS - len(values):
            self._staged[start : start + len(values)] = values
            return True
        return False

    def serve(self, address: int, count: int, values: Sequence[int] | None) -> list[int] | None:
        """Either function."""
        if values is None:
            return self.read(address, count)
        return [] if self.write(address, values) else None

    def _forget(self, geometry: Geometry, jets: Jets) -> None:
        """New items could now lie where the eye would ignore them, or in old ones' places."""
        jets.shut_all()
        levels, count = self._levels, self._count
        Plc.__init__(self, self._pulse, self.boot % WORD + 1, geometry)
        self._sensed, self._count = levels, count

    def _counted(self, encoder: int, cup: bool) -> int:
        if self._cups and self.geometry:
            if cup:
                self._cups.pulse(self._now, self.geometry.cup)
            return self._cups.count(self._now)
        return self._now if self.geometry and self.geometry.counting == FIXED else encoder

    def _read_eyes(self, sensed: dict[Signal, bool]) -> None:
        """Behind the highest count, a level counts only if it lasts until then."""
        if self._count < self._top:
            self._unread |= sensed
            return
        turned = self._top if self._top > -NEVER else self._count
        for signal in self._unread:
            self._eyes.edge(signal, turned, self._unread[signal])
        for signal in sensed:
            self._eyes.edge(signal, self._count, sensed[signal])
        self._unread, self.due_count = {}, -NEVER

    def _advance(self, jets: Jets) -> None:
        top, agenda, eyes = self._top, self._agenda, self._eyes
        if eyes.due <= top:
            eyes.step(top)
        while agenda.next_at <= top:
            stage, slot = agenda.pop()
            stage(slot, self._count)
        if jets.due_ms <= self._now:
            jets.report(self._now)
        self.due_count = int(min(agenda.next_at, jets.due_count, eyes.due))

    def _command(self, values: Sequence[int]) -> None:
        boot, sequence, acknowledged, control = values[:COMMAND_WORDS]
        if boot != self.boot or sequence == self._echo:
            return
        # After a silence a verdict could be for an earlier holder of its tag.
        verdicts = control & 0xFF if self._fresh() else 0
        self._echo, self._heard, self._control = sequence, self._now, control
        self._stream.acknowledge(acknowledged)
        if control & reg.APPLY_GEOMETRY and self._empty():
            self._apply(Geometry.from_words(self._staged))
        lane, taken = 0, False
        for value in values[COMMAND_WORDS : COMMAND_WORDS + verdicts]:
            kind, exit_, tag = split(value)
            if kind >= VerdictKind.LANE:
                lane = tag
            elif kind == VerdictKind.ALONE or taken:
                taken = lane < len(self.lanes) and self.lanes[lane].take(tag, exit_)

    def _test(self, boot: int, after: int, valve: int, ms: int, go: int) -> None:
        if not go & 1 or (boot, after) != (self.boot, self._requests):
            return
        self._requests = after + 1 & reg.REQUESTS_MASK
        if self._control & reg.PERMIT and self._fresh():
            self._result = PulseResult.PERMIT_ON
        elif not self._empty():
            self._result = PulseResult.NOT_EMPTY
        else:
            done = self._jets and self._jets.test(valve >> 4, valve & 15, ms, self._now)
            self._result = PulseResult.DONE if done else PulseResult.UNFIT

    def _watched(self) -> list[int]:
        levels, wired = self._levels | self._sensed, self.geometry.inputs() if self.geometry else []
        bits = sum(1 << number for number, signal in enumerate(wired) if levels.get(signal))
        words = [bits >> 16 * number & WORD for number in range(reg.WATCH_WORDS - 2)]
        return [self._requests, int(self._result), *words]

    def _apply(self, geometry: Geometry) -> None:
        if geometry.jets != len(geometry.valves) or geometry.failsafe > geometry.jets:
            return
        jets = self._jets = Jets(geometry, self._pulse, self._report)
        jets.set_speed(self._speed)
        self.roll = Roll((self.roll.next_tags + [0] * geometry.lanes)[: geometry.lanes])
        self.lanes = [
            Lane(number, geometry, jets, self._stream, self._schedule, self.roll)
            for number in range(geometry.lanes)
        ]
        eyes: dict[Signal, Eye] = {}
        for number, lane in enumerate(self.lanes):
            eyes[Signal(Kind.EYE, number)] = lane.eye
            if geometry.fitted & Fitted.SECOND_EYE:
                eyes[Signal(Kind.SECOND_EYE, number)] = lane.second_eye
        self._eyes = Eyes(eyes)
        self._stream.fit(geometry.lanes, geometry.slots)
        was = self.geometry.counting if self.geometry else 0
        if geometry.counting != was and max(geometry.counting, was) >= CUPS:
            self._top, self._measured = -NEVER, None  # the count begins again
            self._cups = Cups(self._now) if geometry.counting == CUPS else None
        self.geometry, self._unsteady = geometry, geometry.settle
        self._unread, self.due_ms = dict(self._levels), 0
        self._trouble = _UNSTEADY * bool(geometry.settle)

    def _schedule(self, at: int, stage: Stage, slot: Slot) -> None:
        self._agenda.add(at, (stage, slot))

    def _report(self, lane: int, kind: int, detail: int, tag: int) -> None:
        self._stream.add(lane, word(kind, detail, tag))

    def _take_speed(self) -> None:
        now = self._now
        then, count = self._measured or (now, self._count)
        self._measured, self._measure_ms = (now, self._count), (now // SPEED_MS + 1) * SPEED_MS
        if now > then:
            self._sampled = max((self._count - count) * SPEED_MS // (now - then), 0)

    def _measure(self, geometry: Geometry, jets: Jets, speed: int) -> None:
        now, levels = self._now, self._levels
        self._speed, self._sampled = speed, None
        jets.set_speed(speed)
        stopped = geometry.counting == FIXED and not levels.get(RUNNING)
        if stopped or (self._cups and now - self._cups.pulsed_ms > geometry.cup):
            self._unsteady = geometry.settle
        elif self._unsteady:
            self._unsteady -= 1
        too_fast = speed > geometry.fastest and not self._unsteady
        low_air = geometry.fitted & _AIR_SWITCH != 0 and not levels.get(AIR)
        self._trouble = _TOO_FAST * too_fast | _LOW_AIR * low_air | _UNSTEADY * (self._unsteady > 0)
        jets.withheld, jets.too_slow = None, speed < geometry.slowest
        if self._trouble:
            jets.withheld = next(why for flag, why in _WITHHOLDING if self._trouble & flag)

    def _fresh(self) -> bool:
        return self.geometry is not None and self._now - self._heard <= self.geometry.heartbeat

    def _troubles(self) -> int:
        full, jammed = len(self.roll.full) > 0, len(self._eyes.jammed) > 0
        return self._trouble | _REGISTER_FULL * full | _EYE_BLOCKED * jammed

    def _full_bins(self) -> int:
        if not (fitted := self.geometry.bins if self.geometry else 0):
            return 0
        exits = [n for n in range(fitted.bit_length()) if fitted >> n & 1]
        return sum(1 << n for n in exits if not self._levels.get(Signal(Kind.BIN, 0, n)))

    def _empty(self) -> bool:
        for lane in self.lanes:
            if lane.slots:
                return False
        return (self._jets is None or self._jets.idle) and self._eyes.idle

    def _flags(self) -> int:
        configured = (self.geometry is not None) * _CONFIGURED
        return configured | self.permit * _PERMIT | self._empty() * _BELT_EMPTY | self._troubles()


# Plain integers: arithmetic on the enumeration costs more than the rest of a poll.
_CONFIGURED, _PERMIT, _BELT_EMPTY, _REGISTER_FULL, _TOO_FAST, _EYE_BLOCKED, _LOW_AIR, _UNSTEADY = (
    map(int, PlcFlag)
)
_AIR_SWITCH = Fitted.AIR_SWITCH.value
_WITHHOLDING = (
    (_TOO_FAST, Notice.TOO_FAST),
    (_LOW_AIR, Notice.LOW_AIR),
    (_UNSTEADY, Notice.UNSTEADY),
)
