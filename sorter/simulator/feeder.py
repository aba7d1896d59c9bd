"""The things on the belt, and the feeder that puts them there."""

import random
from collections import deque
from dataclasses import dataclass, field

from sorter.config.budget import smallest_gap_mm
from sorter.config.geometry import line_of
from sorter.config.station import StationFile

ASTRAY = -1  # clipped by a blast: neither in a bin nor surely still on the belt
HAND_GAPS = 1.5, 7.0  # in lengths of the longest item

Pieces = tuple[tuple[float, float], ...]


@dataclass(slots=True, eq=False)
class Body:
    """One item, or a pair that touches. Edges are the true belt travel as they pass the eye."""

    number: int
    lane: int
    _pieces: Pieces
    across: float  # from -1 to 1, of the room that the lane leaves
    nearest_mm: float  # the gap to its nearer neighbour
    tag: tuple[int, int] | None = None  # with the PLC's boot count before it
    aimed_at_by: int | None = None  # the jet that fired as it passed where that jet should be
    blown_by: int | None = None
    clipped_by: int | None = None
    blown_ns: int = 0  # how long the valve was on
    no_air: bool = False
    unseen: bool = False  # a camera was still busy when this item triggered it
    grey: bool = False  # a card for the white balance
    slid_mm: float = 0.0  # backwards, between the last station and the second eye
    # These follow `pieces`. They are read too often to be worked out each time.
    lead: float = field(init=False)
    trail: float = field(init=False)
    centre: float = field(init=False)

    def __post_init__(self) -> None:
        self.pieces = self._pieces

    @property
    def pieces(self) -> Pieces:
        return self._pieces

    @pieces.setter
    def pieces(self, pieces: Pieces) -> None:
        self._pieces, self.lead, self.trail = pieces, pieces[0][0], pieces[-1][1]
        self.centre = (self.lead + self.trail) / 2

    @property
    def exit(self) -> int:
        return self.blown_by or (ASTRAY if self.clipped_by else 0)


class Feeder:
    def __init__(self, station: StationFile, faults: frozenset[str], seed: int) -> None:
        self.fed = 0
        self.switched_on = True
        self.cards = False  # the pieces laid by hand are grey cards
        self.jam_mm = 0.0  # the next body is a train of touching items, as long as this
        self.slide_mm = 0.0  # for each body from now on
        # For each lane, the lengths of the pieces still to be laid on it; None for any.
        self.by_hand: list[deque[float | None]] = [deque() for _ in range(station.lanes)]
        self._items, self._faults, self._random = station.items, faults, random.Random(seed)
        line = line_of(station)
        self._eye = station.eye
        unsure_mm = 2 * (line.tracking_error_mm(0) - line.eye_tolerance_mm)
        self._merged_mm = max(line.merge_gap_mm - unsure_mm, 0)  # the eye is sure to see no gap
        self._resolved_mm = line.resolved_gap_mm()
        self._least_mm = smallest_gap_mm(line)
        pitch = station.belt.speed_m_s * 1000 * station.lanes / station.items.rate_per_s
        self._spare_mm = max(
            pitch - (line.min_length_mm + line.max_length_mm) / 2 - self._least_mm, 0
        )

    def gap(self) -> float:
        if "crowding" in self._faults and self._random.random() < 0.05:
            return self._resolved_mm + self._random.random() * (self._least_mm - self._resolved_mm)
        return self._least_mm + self._spare_mm * self._random.gammavariate(2, 0.5)

    def hand_gap(self) -> float:
        return self._items.max_length_mm * self._random.uniform(*HAND_GAPS)

    def place(self, lane: int, lead: float, nearest_mm: float) -> Body:
        draw, sizes = self._random, (self._items.min_length_mm, self._items.max_length_mm)
        grey = self.cards and bool(self.by_hand[lane])
        length = self.by_hand[lane].popleft() if self.by_hand[lane] else None
        pieces = [(lead, lead + (length or draw.uniform(*sizes)))]
        if "touching" in self._faults and draw.random() < 0.01:
            second = pieces[0][1] + draw.choice((0.0, draw.uniform(0, self._merged_mm)))
            pieces.append((second, second + draw.uniform(*sizes)))
        while (last := pieces[-1][1]) < lead + self.jam_mm:
            pieces.append((last, last + draw.uniform(*sizes)))
        self.fed, self.jam_mm = self.fed + 1, 0.0
        body = Body(self.fed - 1, lane, tuple(pieces), draw.uniform(-1, 1), nearest_mm)
        body.grey, body.slid_mm = grey, self.slide_mm
        return body

    def shadows(self, body: Body, gap_after: float) -> list[tuple[float, float]]:
        """Where an eye reads as blocked."""
        if "eye-bounce" not in self._faults:
            return list(body.pieces)
        eye, draw = self._eye, self._random.random
        flicker = min(eye.tolerance_mm, eye.merge_gap_mm) * 0.9
        shadows = []
        for lead, trail in body.pieces:
            early, late = lead - flicker * draw(), trail + flicker * draw()
            shadows += [(early, (early + lead) / 2), (lead, trail), ((trail + late) / 2, late)]
        if gap_after > 4 * self._resolved_mm + eye.ignore_below_mm and draw() < 0.05:
            dust = body.trail + gap_after / 2
            shadows.append((dust, dust + eye.ignore_below_mm / 3))
        return shadows
