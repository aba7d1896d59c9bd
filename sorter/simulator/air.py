"""The simulated jets: what each opening of a valve does to the items in front of it."""

import random
from array import array
from collections.abc import Callable

from sorter.config.station import StationFile
from sorter.core.signals import Signal
from sorter.core.units import MS
from sorter.simulator.feeder import Body
from sorter.simulator.motion import Motion
from sorter.simulator.troubles import Troubles

FAR_MM = 100.0  # the error of a blast with no item near it
RESERVE_NS = 300 * MS  # of air, once the pressure switch has dropped
SWITCHING_NS = 2 * MS  # that a tick and an output's own delays may add to the longest on-time


class Air:
    def __init__(
        self,
        station: StationFile,
        motion: Motion,
        troubles: Troubles,
        between: Callable[[int, float, float], list[Body]],
        faults: frozenset[str],
        seed: int,
    ) -> None:
        self.errors_mm = array("f")  # of each blast that was meant for one item
        self.blasts = self.longest_on_ns = self.over_limit = 0
        self.opened: dict[Signal, int] = {}
        self.heard: Callable[[Signal, int, list[Body]], object] | None = None  # of each blast
        self._jets, self._motion, self._between = station.exits, motion, between
        self._troubles, self._random = troubles, random.Random(seed).random
        self._dead_share = 0.02 * ("dead-blasts" in faults)
        length = (station.items.min_length_mm + station.items.max_length_mm) / 2
        self._misplaced_mm = length * ("jet-offset" in faults)

    def shut(self, shut_ns: int, valve: Signal) -> list[Body]:
        """The items that it blew off."""
        opened_ns, jet = self.opened.pop(valve), self._jets[valve.exit - 1]
        on_ns, motion = shut_ns - opened_ns, self._motion
        if on_ns > self.longest_on_ns:
            self.longest_on_ns = on_ns
        self.over_limit += on_ns > jet.max_on_ms * MS + SWITCHING_NS
        start = motion.at(opened_ns + jet.lead_ms * MS) - jet.offset_mm
        end = motion.at(shut_ns + jet.lead_ms * MS) - jet.offset_mm
        low, high = (start, end) if start < end else (end, start)
        low, high = low - jet.width_mm / 2, high + jet.width_mm / 2
        reached, pieces = self._between(valve.lane, low, high), 0
        for body in reached:
            pieces += len(body.pieces)
            body.blown_ns = max(body.blown_ns, on_ns)
            if body.aimed_at_by is None and low <= body.centre <= high:
                body.aimed_at_by = valve.exit
        self.blasts += 1
        # With nothing anywhere near or on its way, it is a test of the jets and has no aim.
        meant = reached or self._between(valve.lane, low - 2 * FAR_MM, high + jet.offset_mm)
        if on_ns < (jet.max_on_ms - 1) * MS and pieces < 2 and meant:
            self._measure(valve, opened_ns, start, end)
        no_air = self._troubles.struck("low-air", shut_ns, opened_ns - RESERVE_NS)
        if no_air or (self._dead_share and self._random() < self._dead_share):
            for body in reached:
                body.no_air = True
            return []
        if self._misplaced_mm:
            low, high = low - self._misplaced_mm, high - self._misplaced_mm
            reached = self._between(valve.lane, low, high)
        blown = []
        for body in reached:
            if body.blown_by is None:
                body.clipped_by = valve.exit
                if low <= body.centre <= high:
                    body.blown_by = valve.exit
                    blown.append(body)
        if self.heard:
            self.heard(valve, on_ns, blown)
        return blown

    def _measure(self, valve: Signal, opened_ns: int, start_mm: float, end_mm: float) -> None:
        """A timed blast should start half a pulse ahead of the centre; another be centred on it."""
        jet = self._jets[valve.exit - 1]
        timed_mm = self._motion.speed(opened_ns) * jet.pulse_ms / 1000
        aimed_mm = start_mm + (end_mm - start_mm if jet.pulse_percent else timed_mm) / 2
        near = self._between(valve.lane, aimed_mm - FAR_MM, aimed_mm + FAR_MM)
        self.errors_mm.append(min([abs(aimed_mm - body.centre) for body in near] or [FAR_MM]))
