"""What a soft PLC does itself, and a real one's hardware and link would do for it."""

from msgspec.structs import replace

from sorter.core.commands import SetOutputs
from sorter.core.events import Born, Event, PlcPolled, Reported
from sorter.core.line import Line
from sorter.core.signals import Kind, Signal
from sorter.core.units import MS, HostNs, Mm, unwrap
from sorter.plc.machine import Plc
from sorter.plc.requests import Reply
from sorter.plc.session import SETTLING_POLLS, Session, StartOverError
from sorter.plc.soft_inputs import Look

OVERSPEED = 1.25
OVERSPEED_BASELINE_NS = 250 * MS


class Encoder:
    """The PLC's own test of speed allows for the jitter, so it is too lax to rely on."""

    def __init__(self, line: Line, first: Look) -> None:
        self.count, self._line = first.ticks, line
        self._last = self._earlier = first.counted_ns, self.count

    def read(self, look: Look) -> None:
        line = self._line
        self.count = unwrap(look.ticks, self.count, 32)
        for then_ns, count in (self._last, self._earlier):
            most_mm = OVERSPEED * line.travel_mm(look.done_ns - then_ns) + line.eye_tolerance_mm
            if abs(self.count - count) > most_mm * line.ticks_per_mm + 1:
                raise StartOverError(
                    "the count outran belt.max_speed_m_s: the belt is too fast, its pulses "
                    "bounce, or the I/O module's counter restarted"
                )
        self._last = look.counted_ns, self.count
        if look.counted_ns - self._earlier[0] > OVERSPEED_BASELINE_NS:
            self._earlier = self._last


class Pulses:
    """Times the valves and triggers, which a PLC's hardware would."""

    def __init__(self, line: Line) -> None:
        self.asked: dict[Signal, int] = {}  # in this step, in milliseconds
        self._line = line
        self._until_ns: dict[Signal, HostNs] = {}
        self._limit_ns: dict[Signal, HostNs] = {}  # of each open valve

    def must_rest(self, now: HostNs) -> set[Signal]:
        """Valves that the PLC took to be shut between two blasts, and so allows too long."""
        limits = self._limit_ns
        return {
            s for s, ms in self.asked.items() if s in limits and now + (ms - 1) * MS > limits[s]
        }

    def shut(self, valves: set[Signal]) -> None:
        self._limit_ns = {s: end for s, end in self._limit_ns.items() if s not in valves}

    def on(self, now: HostNs) -> set[Signal]:
        running = {signal for signal, end in self._until_ns.items() if end > now}
        return {s for s in running | self.asked.keys() if self.asked.get(s) != 0}

    def written(self, on: set[Signal], earliest_ns: HostNs, latest_ns: HostNs) -> None:
        """A slow write must neither shorten a pulse nor stretch the longest on-time."""
        self.shut(self._limit_ns.keys() - on)
        until = {s: end for s, end in self._until_ns.items() if s in on}
        for signal in on & self.asked.keys():
            until[signal] = latest_ns + self.asked[signal] * MS
            if signal.kind is Kind.VALVE:
                limit_ns = earliest_ns + self._line.jets[signal.exit - 1].max_on_ms * MS
                until[signal] = min(until[signal], self._limit_ns.setdefault(signal, limit_ns))
        self._until_ns = until
        self.asked.clear()


class Register:
    """Polls the PLC by the same protocol as over a wire, and passes on only what is final.

    A PC that stalls or dies can hold a valve open, or open it late, on any item before the last
    jet. So an item has passed only once it is beyond them all, and a blast counts once it is over.
    """

    def __init__(self, line: Line, plc: Plc, outputs: SetOutputs, now: HostNs) -> None:
        self.session = Session(line)
        self.session.submit(outputs)
        self._line, self.plc = line, plc
        self._clear_mm: dict[tuple[int, int], Mm] = {}  # by lane and tag
        self._held: list[Reported] = []
        for _ in range(SETTLING_POLLS + 1):  # and the greeting; the clock is the PC's own
            self._exchange(now, now)

    def poll(self, sampled_ns: HostNs, now: HostNs, on: set[Signal]) -> list[Event]:
        return [self._sifted(polled, on) for polled in self._exchange(sampled_ns, now)]

    def _exchange(self, sampled_ns: HostNs, now: HostNs) -> list[PlcPolled]:
        session, events = self.session, list[Event]()
        while True:
            words = self.plc.serve(*session.request[:3])
            events += session.replied(Reply(words or [], sampled_ns, now))
            if session.request.starts_cycle:
                return [event for event in events if isinstance(event, PlcPolled)]

    def _sifted(self, polled: PlcPolled, on: set[Signal]) -> PlcPolled:
        if not (polled.entries or self._held):
            return polled
        line, belt_mm = self._line, polled.belt_mm
        for entry in polled.entries:
            if isinstance(entry, Born):
                lead_mm, trail_mm = entry.edges_mm or (belt_mm, belt_mm)
                # No later than the core waits for a report.
                end_mm = min(trail_mm, lead_mm + line.max_length_mm)
                self._clear_mm[entry.lane, entry.tag] = end_mm + line.clear_mm
            elif isinstance(entry, Reported):
                self._held.append(entry)
        entries = [entry for entry in polled.entries if not isinstance(entry, Reported)]
        final, waiting = list[Reported](), list[Reported]()
        for report in self._held:
            if report.exit:
                waits = Signal(Kind.VALVE, report.lane, report.exit) in on
            else:
                clear_mm = self._clear_mm.get((report.lane, report.tag), belt_mm)
                waits = report.exit is not None and belt_mm < clear_mm
            (waiting if waits else final).append(report)
        self._held = waiting
        return replace(polled, entries=(*entries, *final))
