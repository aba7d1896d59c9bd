"""The true belt: stretches of constant acceleration, made up as they are needed."""

import math
import random
import threading
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace

from sorter.config.station import Belt
from sorter.core.units import SECOND

MAX_ROLL_BACK_MM = 8.0
HELD_S = 0.1  # at a time, so that a belt that is worked by hand is never planned far ahead


@dataclass(frozen=True, slots=True)
class Stretch:
    """The belt moves one way throughout. Seconds and millimetres."""

    start_ns: int
    from_mm: float
    to_mm: float
    speed: float
    acceleration: float

    def time_at(self, at_mm: float) -> int:
        way, mean_speed = at_mm - self.from_mm, abs(self.speed)
        if self.acceleration:
            root = math.sqrt(max(self.speed**2 + 2 * self.acceleration * way, 0.0))
            mean_speed = (mean_speed + root) / 2
        return self.start_ns + (math.ceil(abs(way) / mean_speed * SECOND) if mean_speed else 0)


class Motion:
    def __init__(self, belt: Belt, faults: frozenset[str], seed: int, start_ns: int) -> None:
        self._belt, self._faults, self._random = belt, faults, random.Random(seed)
        self._stretches: list[Stretch] = []
        self._starts: list[int] = []
        self._tops: list[float] = []
        self._drives: list[tuple[int, int]] = []
        self._end_ns, self._end_mm, self._end_speed = start_ns, 0.0, belt.speed_m_s * 1000
        self._wanted: float | None = None
        self._planning = threading.Lock()  # in real time, the devices' thread looks too
        self._extend()

    def hold(self, speed: float) -> None:
        """Ramp to a speed and keep it. What has been looked up ahead of its time stays true."""
        self._wanted = speed

    def stall(self, seconds: float) -> tuple[int, int]:
        """Stop after all that has been looked up. Gives when it begins to brake, and sets off."""
        with self._planning:
            self._stop(seconds, rolls_back=False)
            return self._drives[-2][0], self._drives[-1][0]

    def at(self, time_ns: int) -> float:
        stretch = self._stretch(time_ns)
        elapsed = (time_ns - stretch.start_ns) / SECOND
        return stretch.from_mm + (stretch.speed + stretch.acceleration * elapsed / 2) * elapsed

    def speed(self, time_ns: int) -> float:
        stretch = self._stretch(time_ns)
        return stretch.speed + stretch.acceleration * (time_ns - stretch.start_ns) / SECOND

    def slowest(self, start_ns: int, end_ns: int) -> float:
        ends = self.speed(start_ns), self.speed(end_ns)
        between = slice(bisect_right(self._starts, start_ns), bisect_right(self._starts, end_ns))
        return min(*ends, *[stretch.speed for stretch in self._stretches[between]])

    def reach(self, at_mm: float) -> int:
        """When the belt first gets this far."""
        while self._tops[-1] < at_mm + 2 * MAX_ROLL_BACK_MM:
            self._extend()
        return self._stretches[bisect_left(self._tops, at_mm)].time_at(at_mm if at_mm > 0 else 0.0)

    def crossings(self, at_mm: float) -> list[int]:
        """Each time that it passes a place: forwards, then back and forwards in a roll-back."""
        times = [self.reach(at_mm)]
        if "roll-back" in self._faults:
            index = bisect_left(self._tops, at_mm)
            while self._tops[index] <= at_mm + MAX_ROLL_BACK_MM:
                index += 1
                stretch = self._stretches[index]
                if (stretch.from_mm >= at_mm) != (stretch.to_mm >= at_mm):
                    times.append(stretch.time_at(at_mm))
        return times

    def drive_changes(self, from_ns: int) -> tuple[int, list[tuple[int, int]]]:
        """Until when it has looked, and each start (+1) and stop (-1) of the drive until then."""
        until_ns = from_ns + SECOND
        self._stretch(until_ns)
        first, last = (bisect_left(self._drives, (time_ns, -1)) for time_ns in (from_ns, until_ns))
        return until_ns, self._drives[first:last]

    def _stretch(self, time_ns: int) -> Stretch:
        while time_ns >= self._end_ns:
            self._extend()
        return self._stretches[bisect_right(self._starts, time_ns, 1) - 1]

    def _extend(self) -> None:
        with self._planning:
            if (wanted := self._wanted) is None:
                self._wander()
            elif wanted != self._end_speed:
                self._ramp(wanted, share=0.5)
            else:
                self._keep_on(HELD_S)

    def _keep_on(self, seconds: float) -> None:
        if not self._stretches or self._stretches[-1].acceleration:
            self._add(seconds, self._end_speed)
        else:  # in place, so that a line may stand or run for days
            last, end_ns = self._stretches[-1], self._end_ns + int(seconds * SECOND)
            to_mm = last.from_mm + last.speed * (end_ns - last.start_ns) / SECOND
            self._stretches[-1] = replace(last, to_mm=to_mm)
            self._tops[-1], self._end_mm, self._end_ns = max(to_mm, self._tops[-1]), to_mm, end_ns

    def _wander(self) -> None:
        belt, draw = self._belt, self._random
        self._keep_on(draw.uniform(2, 6))
        if self._faults & {"stops", "roll-back"} and draw.random() < 0.4:
            self._stop(None, "roll-back" in self._faults)
        elif "ramps" in self._faults:
            slowest = max(belt.min_speed_m_s, belt.speed_m_s / 3)
            self._ramp(1000 * draw.uniform(slowest, belt.max_speed_m_s))

    def _stop(self, seconds: float | None, rolls_back: bool) -> None:
        belt, draw = self._belt, self._random
        self._drives.append((self._end_ns, -1))
        self._ramp(0.0)
        if rolls_back:
            back = math.sqrt(draw.uniform(0.5, MAX_ROLL_BACK_MM) * 500 * belt.max_acceleration_m_s2)
            self._ramp(-back, share=0.51)
            self._ramp(0.0, share=0.51)
        self._add(seconds or draw.uniform(0.05, 3), 0.0)
        self._drives.append((self._end_ns, 1))
        self._ramp(belt.speed_m_s * 1000)

    def _ramp(self, speed: float, share: float | None = None) -> None:
        limit = self._belt.max_acceleration_m_s2 * 1000
        rate = limit * (share or self._random.uniform(0.3, 1.0))
        self._add(max(abs(speed - self._end_speed) / rate, 1e-3), speed)

    def _add(self, seconds: float, speed: float) -> None:
        to_mm = self._end_mm + (self._end_speed + speed) / 2 * seconds
        acceleration = (speed - self._end_speed) / seconds
        self._stretches.append(
            Stretch(self._end_ns, self._end_mm, to_mm, self._end_speed, acceleration)
        )
        self._tops.append(max(to_mm, self._tops[-1] if self._tops else 0.0))
        self._starts.append(self._end_ns)
        self._end_ns, self._end_mm, self._end_speed = (
            self._end_ns + int(seconds * SECOND),
            to_mm,
            speed,
        )
