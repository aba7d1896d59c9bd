"""How long a stop waits for the items on the belt."""

from sorter.core.line import Line
from sorter.core.units import Mm

QUIET_S = 0.5  # with nothing in flight, for items that had left the feeder but not reached the eye
PATIENCE_S = 10.0  # with a belt that stands, or a feeder that ignores the permit
MOST_S = 120.0  # well inside the unit's TimeoutStopSec


class Finishing:
    def __init__(self, line: Line, now_s: float, belt_mm: Mm, last_item: int) -> None:
        self._began_s = self._busy_s = self._moved_s = now_s
        self._length_mm, self._last_item = line.clear_mm + line.longest_mm(), last_item
        self._belt_mm, self._cleared_mm = belt_mm, belt_mm + self._length_mm

    def waits(self, now_s: float, belt_mm: Mm, in_flight: int, last_item: int) -> bool:
        if last_item > self._last_item and now_s - self._began_s <= PATIENCE_S:
            # It was between the feeder and the eye. Later ones ignore the permit.
            self._last_item, self._cleared_mm = last_item, belt_mm + self._length_mm
        if in_flight:
            self._busy_s = now_s
        if belt_mm > self._belt_mm:
            self._belt_mm, self._moved_s = belt_mm, now_s
        carrying = belt_mm < self._cleared_mm and now_s - self._moved_s <= PATIENCE_S
        limit_s = MOST_S if carrying else PATIENCE_S
        return now_s - self._busy_s <= QUIET_S and now_s - self._began_s <= limit_s
