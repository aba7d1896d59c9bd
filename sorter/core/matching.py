"""Which readings belong to which item. Position decides; order of arrival never does."""

from collections import deque
from collections.abc import Sequence

from sorter.core.belt import Belt
from sorter.core.item import Item
from sorter.core.line import Line, Station
from sorter.core.readings import Reading
from sorter.core.reasons import Reason
from sorter.core.units import Mm

RECENT_MATCHES = 12
CONTRADICTIONS = 3


def passage(line: Line, station: Station, item: Item, extra_mm: Mm = 0.0) -> tuple[Mm, Mm]:
    """The belt travel between which a reading is surely of this item, and of all of a photo."""
    margin = line.reading_errors_mm[station.offset_mm] + extra_mm
    half = station.extent_mm / 2
    lead, trail = item.lead_mm + station.offset_mm, item.trail_mm + station.offset_mm
    if station.kind == "camera":
        (index, count), first, last = station.view, trail - half, lead + half
        # The inner bounds leave out `extra_mm`, so that a second try keeps to its own stretch.
        inset = margin - extra_mm
        step = (last - first - 2 * inset) / count
        low, high = first + inset + index * step, first + inset + (index + 1) * step
        first, last = first + margin, last - margin
        return low if low > first else first, high if high < last else last
    return lead + half + margin, trail - half - margin


def doubt(line: Line, belt: Belt, station: Station, item: Item, reading: Reading) -> Reason | None:
    """Check a reading against where the belt turned out to be. None: it is of this item."""
    bounds = belt.bounds(reading.start_ns, reading.end_ns)
    if bounds is None:
        return Reason.NO_READING
    least, most = bounds
    low, high = passage(line, station, item)
    if reading.edges_mm is None:
        return None if low <= least and most <= high else Reason.NO_READING
    if station.view[1] > 1 and not low <= (least + most) / 2 < high:
        return Reason.NO_READING  # it may be another view's frame
    spread = (most - least) / 2
    allowed = line.reading_errors_mm[station.offset_mm] + station.edge_tolerance_mm + spread
    if allowed >= line.min_length_mm / 2:
        # The belt was out of sight for so long that a neighbour could pass.
        return Reason.NO_READING
    under_camera = least + spread - station.offset_mm
    back, front = reading.edges_mm
    ahead, behind = under_camera - front - item.lead_mm, under_camera - back - item.trail_mm
    return None if abs(ahead) <= allowed and abs(behind) <= allowed else Reason.DOUBTFUL_MATCH


def pick_object(objects: Sequence[tuple[Mm, Mm]], centre_mm: Mm, length_mm: Mm) -> int | Reason:
    """Of the objects (back, front) in a frame, the one that lies where the item should."""
    back, front = centre_mm - length_mm / 2, centre_mm + length_mm / 2
    found = [
        index
        for index, (start, end) in enumerate(objects)
        if min(end, front) - max(start, back) > min(0.25 * length_mm, 0.7 * (end - start))
    ]
    if len(found) == 1:
        return found[0]
    return Reason.TWO_OBJECTS if found else Reason.DOUBTFUL_MATCH


class Trust:
    """Whether one camera's matches can be believed.

    With a wrong offset most items are not where they should be, and the few that seem to be
    are neighbours. So a few contradictions void every match, until a long run agrees again.
    """

    def __init__(self) -> None:
        self.trusted = True
        self._recent: deque[bool] = deque(maxlen=RECENT_MATCHES)

    def note(self, contradicts: bool) -> None:
        self._recent.append(contradicts)
        if contradicts or not self.trusted:
            self.trusted = sum(self._recent) < (CONTRADICTIONS if self.trusted else 1)
