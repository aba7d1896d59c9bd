"""The line as a measurement meets it: its PLC, its belt and the person beside it. No I/O."""

from collections import deque
from collections.abc import Container
from typing import NamedTuple, Protocol

from msgspec.structs import asdict, replace

from sorter.commissioning.conversation import PlcError, ask, exchange
from sorter.config.geometry import line_of
from sorter.config.station import StationFile
from sorter.core.commands import SendVerdicts
from sorter.core.events import Born, LinkChanged, PlcFlag, PlcPolled, PlcRestarted, Reported
from sorter.core.line import Line
from sorter.core.units import MS, SECOND, HostNs, Mm
from sorter.core.wire import STATUS_WORDS
from sorter.daemon.links import module_of
from sorter.plc.registers import COMMAND, STATUS
from sorter.plc.requests import Conversation, Request, Script
from sorter.plc.session import Session
from sorter.plc.soft import SoftPlc
from sorter.plc.soft_inputs import PcInputs
from sorter.plc.status import Status

SOUGHT_MM = 120.0  # each way from where the station file has it
PATIENCE_NS = 30 * SECOND
SPEED_WINDOW_NS = SECOND // 2
SETTLE_WITHIN_NS = 15 * SECOND
STEADY = 0.04
SLOW_SHARE = 0.6  # the second speed, as a share of the first, at most
SPEED_TRIES = 3
KEPT_POLLS = 1 << 18
TROUBLES = {
    PlcFlag.UNSTEADY: "the belt is not running",
    PlcFlag.TOO_FAST: "the belt is faster than belt.max_speed_m_s",
    PlcFlag.EYE_BLOCKED: "the eye is blocked",
}


class UntrustedError(Exception):
    """What was measured must not be written."""


class Value(NamedTuple):
    value: float
    within: float  # two standard errors


class Result(NamedTuple):
    values: dict[str, Value]  # by the station file's keys
    notes: list[str]


class Person(Protocol):
    def say(self, text: str) -> None: ...

    def ask(self, text: str) -> None: ...

    def answer(self, wait_s: float = 0.0) -> str | None:
        """The next line typed, if there is one by then."""


class TrialLine(Line, frozen=True, kw_only=True):
    def settle_s(self) -> float:
        """A stop voids a trial anyway, so no new geometry need wait for the belt to run empty."""
        return 0.1 * self.estimated


class Rig:
    """Never gives the feeder its permit. Its methods are scripts, which keep the link going."""

    def __init__(
        self,
        station: StationFile,
        person: Person,
        lane: int = 0,
        one_speed: bool = False,
        pc: PcInputs | None = None,
    ) -> None:
        self.station, self.person, self.lane, self._pc = station, person, lane, pc
        line, belt = line_of(station), station.belt
        self.look_ms = line.timing.tick_ms  # the usual time between the PLC's looks
        if station.soft_plc:
            # Its lags allow for a late PC. Measured with those, the offsets would undo that.
            self.look_ms = line.cycle_ns / MS
            usual = {"input_lag_ms": self.look_ms / 2, "output_lag_ms": self.look_ms / 2}
            line = replace(line, timing=replace(line.timing, **usual))
        self.line: Line = TrialLine(**asdict(line))
        self._usual = belt.speed_m_s * 1000
        self._slow = max(self._usual / 3, 1.2 * line.min_speed)
        fixed = one_speed or line.counting == "fixed"
        self.two_speeds = not fixed and self._slow < 0.9 * SLOW_SHARE * self._usual
        self.now: HostNs = 0
        self.at_mm: Mm = 0.0
        self.speed = 0.0  # mm/s, as last set
        self.upset = ""  # what spoiled the trial under way
        self.track: deque[tuple[HostNs, Mm]] = deque(maxlen=KEPT_POLLS)
        self._talk: Conversation | None = None
        self._polled: PlcPolled | None = None
        self._mark: PlcPolled | None = None
        self._speeds: deque[float] = deque(maxlen=3)
        self._heard_ns, self._why = 0, ""

    def use(self, line: Line) -> Script[None]:
        """Give the PLC this geometry, once the belt is empty."""
        if self._talk:
            yield from self._until_empty()
        self._talk = self._talk_for(line)
        self._polled = self._mark = None
        self._heard_ns = 0
        yield from self._until_empty()
        self.begin()

    def put_back(self) -> Script[bool]:
        """Give the PLC the station file's own geometry. A soft one first turns every output off."""
        talk, until_ns, done = self._talk_for(line_of(self.station)), 0, False
        while not done:
            events, now = yield from exchange(talk)
            done = any(isinstance(event, PlcPolled) for event in events)
            if now > (until_ns := until_ns or now + SETTLE_WITHIN_NS):
                return False
        if not self.station.soft_plc:
            # Sequence 0 tells the next daemon that items have passed of which it will not hear.
            status = Status._make((yield from ask(Request(STATUS.address, STATUS_WORDS))).words)
            values = [status.boot, 0, status.position, 0]
            yield from ask(Request(COMMAND.address, len(values), values))
        return True

    def begin(self) -> None:
        self.upset = ""
        self.track.clear()

    def send(self, tag: int, exit_: int) -> None:
        assert self._talk
        self._talk.submit(SendVerdicts(self.lane, (tag,), exit_))

    def poll(self) -> Script[list[Born | Reported]]:
        """One exchange. Gives what it tells of the pieces in the lane."""
        assert self._talk
        events, self.now = yield from exchange(self._talk)
        news: list[Born | Reported] = []
        for event in events:
            if isinstance(event, PlcPolled):
                self._note(event)
                news += [e for e in event.entries if isinstance(e, Born | Reported)]
            elif isinstance(event, PlcRestarted):
                self.upset, self._mark = self.upset or "the PLC restarted", None
            elif isinstance(event, LinkChanged) and not event.up:
                self.upset = self._why = event.detail
                self.person.say(f"Waiting for the PLC: {event.detail}.")
        self._heard_ns = self._heard_ns or self.now
        if self.now - self._heard_ns > PATIENCE_NS:
            raise PlcError(self._why or "the PLC does not answer")
        if any(isinstance(entry, Born) and entry.lane != self.lane for entry in news):
            self.person.say(f"That was another lane's eye: put pieces in lane {self.lane + 1}.")
        return [entry for entry in news if entry.lane == self.lane]

    def ask(self, text: str, answers: Container[str] | None = None) -> Script[str]:
        while True:
            self.person.ask(text)
            while (answer := self.person.answer()) is None:
                yield from self.poll()
            if answers is None or (answer := answer.strip().lower()) in answers:
                return answer

    def set_speed(self, second: bool) -> Script[float]:
        """Have the belt run at its usual speed, or else well under the one before."""
        line, first = self.line, self.speed
        wanted = self._slow if second else self._usual
        low = line.min_speed if second else max(line.min_speed, 0.7 * wanted)
        for _ in range(SPEED_TRIES):
            yield from self.ask(f"Run the belt at about {wanted / 1000:.2g} m/s, and press Enter.")
            speed = yield from self._settled()
            runs = f"the belt runs at {(speed or 0) / 1000:.2f} m/s"
            if trouble := self._trouble():
                why = trouble
            elif speed is None:
                why = "the belt's speed is not steady"
            elif speed < low and not self._alike(speed, low):
                why = f"{runs}, which is too slow"
            elif second and speed > SLOW_SHARE * first:
                why = (
                    f"{runs}, too like {first / 1000:.2f} m/s to tell a lag from an offset "
                    "(for a belt with one speed, use --one-speed)"
                )
            else:
                self.speed = speed
                return speed
            self.person.say(f"That will not do: {why}.")
        raise UntrustedError(why)

    def _talk_for(self, line: Line) -> Conversation:
        soft = self.station.soft_plc
        return SoftPlc(line, module_of(soft), 0, self._pc) if soft else Session(line)

    def _settled(self) -> Script[float | None]:
        self._speeds.clear()
        self._mark, until_ns = None, self.now + SETTLE_WITHIN_NS
        while self.now < until_ns:
            yield from self.poll()
            speeds = self._speeds
            if len(speeds) == speeds.maxlen and self._alike(min(speeds), max(speeds), STEADY / 2):
                return sum(speeds) / len(speeds)
        return None

    def _until_empty(self) -> Script[None]:
        said, since_ns = False, 0
        while not ((p := self._polled) and p.drained and p.flags & PlcFlag.BELT_EMPTY):
            yield from self.poll()
            since_ns = since_ns or self.now
            if not said and self._polled and self.now - since_ns > SETTLE_WITHIN_NS:
                said = True
                self.person.say("Waiting for the belt to run empty: send nothing more for now.")

    def _note(self, polled: PlcPolled) -> None:
        self._polled, self._heard_ns, self.at_mm = polled, polled.now, polled.belt_mm
        self.track.append((polled.sampled_ns, polled.belt_mm))
        self.upset = self.upset or self._trouble()
        mark = self._mark = self._mark or polled
        if (elapsed_ns := polled.sampled_ns - mark.sampled_ns) >= SPEED_WINDOW_NS:
            self._speeds.append((polled.belt_mm - mark.belt_mm) * SECOND / elapsed_ns)
            self._mark = polled
            if not self._alike(self._speeds[-1], self.speed):
                self.upset = self.upset or f"the belt did not keep to {self.speed / 1000:.2f} m/s"

    def _trouble(self) -> str:
        flags = self._polled.flags if self._polled else 0
        return next((why for flag, why in TROUBLES.items() if flags & flag.value), "")

    def _alike(self, speed: float, other: float, share: float = STEADY) -> bool:
        counted_mm = 2 / self.line.ticks_per_mm
        return abs(speed - other) <= share * other + counted_mm * SECOND / SPEED_WINDOW_NS
