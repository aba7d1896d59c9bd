"""Works out which body each of the PLC's tags stands for, so that the referee finds its record."""

import math
from collections import deque
from itertools import compress
from operator import ne

from sorter.core.line import TAGS, Line
from sorter.core.units import MS
from sorter.simulator.feeder import Body
from sorter.simulator.motion import Motion

Tagging = tuple[int, list[int]]  # the PLC's boot count, and each lane's next tag


class Tags:
    def __init__(self, line: Line, motion: Motion) -> None:
        self.noted: Tagging | None = None
        self._line, self._motion, self._resolved_mm = line, motion, line.resolved_gap_mm()
        self._untagged: list[deque[Body]] = [deque() for _ in range(line.lanes)]
        self._missed_mm = -math.inf  # a body with no tag that ends before this is never to have one

    def expect(self, body: Body) -> None:
        self._untagged[body.lane].append(body)

    def forget(self, past_mm: float) -> None:
        for untagged in self._untagged:
            while untagged and untagged[0].trail < past_mm:
                untagged.popleft()

    def note(self, tagging: Tagging | None, since_ns: int, now: int) -> None:
        """Tags go to items in the order in which they entered the eye."""
        before, self.noted = self.noted, tagging
        if tagging is None:
            return
        boot, tags = tagging
        restarted = before is None or before[0] != boot or len(before[1]) != len(tags)
        # One that left the eye a long scan before the last look is never to have a tag.
        waited_ns = 0 if restarted else 2 * (self._line.timing.scan_ms + 50) * MS
        gone_mm = self._motion.at(since_ns - int(waited_ns)) - self._resolved_mm
        tolerance_mm = self._line.eye_tolerance_mm
        firsts = [0] * len(tags) if restarted or not before else before[1]
        for lane in compress(range(len(self._untagged)), map(ne, tags, firsts)):
            untagged, first = self._untagged[lane], firsts[lane]
            given = (tags[lane] - first) % TAGS
            while untagged and untagged[0].trail < self._missed_mm:
                untagged.popleft()
            while len(untagged) > given and untagged[0].trail < gone_mm:
                untagged.popleft()
            for tag in range(first, first + given):
                if untagged and self._motion.reach(untagged[0].lead - tolerance_mm) <= now:
                    untagged.popleft().tag = boot, tag % TAGS
        if tags and gone_mm > self._missed_mm:
            self._missed_mm = gone_mm
