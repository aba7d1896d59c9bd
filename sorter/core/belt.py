"""Belt travel against host time, from the PLC's samples."""

from bisect import bisect_left, bisect_right

from sorter.core.units import MS, SECOND, HostNs, Mm

KEPT_SAMPLES = 4096
SPEED_BASELINE_NS = 40 * MS


class Belt:
    def __init__(self, max_acceleration: float) -> None:
        self.speed = 0.0  # mm/ns, never negative
        self.sampled_ns: HostNs = 0
        self.at_mm: Mm = 0.0
        self.top_mm: Mm = float("-inf")  # the furthest it has been
        self._half_acceleration = max_acceleration / SECOND**2 / 2
        self._times: list[HostNs] = []
        self._places: list[Mm] = []
        self._tops: list[Mm] = []

    def add(self, sampled_ns: HostNs, at_mm: Mm) -> None:
        times, places = self._times, self._places
        if times and sampled_ns <= times[-1]:
            return
        self.sampled_ns, self.at_mm = sampled_ns, at_mm
        if at_mm > self.top_mm:
            self.top_mm = at_mm
        elif len(places) > 1 and places[-1] == places[-2] == at_mm:
            # A stop of any length takes two samples, so it cannot push out the history.
            times[-1] = sampled_ns
            if sampled_ns - times[-2] >= SPEED_BASELINE_NS:
                self.speed = 0.0
            return
        times.append(sampled_ns)
        places.append(at_mm)
        self._tops.append(self.top_mm)
        if len(times) > 1:
            then = bisect_right(times, sampled_ns - SPEED_BASELINE_NS, 1) - 1
            moved = at_mm - places[then]
            self.speed = moved / (sampled_ns - times[then]) if moved > 0 else 0.0
        if len(times) > 2 * KEPT_SAMPLES:
            del times[:KEPT_SAMPLES], places[:KEPT_SAMPLES], self._tops[:KEPT_SAMPLES]

    def ahead(self, time_ns: HostNs) -> Mm:
        """Where the belt will be if it keeps its speed."""
        return self.at_mm + self.speed * (time_ns - self.sampled_ns)

    def bounds(self, start_ns: HostNs, end_ns: HostNs) -> tuple[Mm, Mm] | None:
        """The least and most that the travel can have been in a span; None if not sampled."""
        times = self._times
        if not times or start_ns < times[0] or end_ns > times[-1]:
            return None
        first, last = bisect_left(times, start_ns, 1), bisect_left(times, end_ns, 1)
        if last == len(times):
            return None
        start, start_error = self._between(first, start_ns)
        end, end_error = self._between(last, end_ns)
        passed = self._places[first:last]
        return (
            min(start - start_error, end - end_error, *passed),
            max(start + start_error, end + end_error, *passed),
        )

    def track(self, low_mm: Mm, high_mm: Mm, horizon_ns: int) -> list[tuple[HostNs, Mm]]:
        """Points (time, travel) of the belt's one unbroken passage from `low_mm` to `high_mm`.

        What has not happened yet is predicted, for no more than `horizon_ns`.
        """
        times, places = self._times, self._places
        after = bisect_left(self._tops, high_mm)
        if after == 0:
            return []
        before = after - 1
        while before > 0 and places[before] > low_mm:
            before -= 1
        points = [(times[i], places[i]) for i in range(before, after)]
        if after < len(times):
            points.append((times[after], places[after]))
        else:
            points.append((self.sampled_ns + horizon_ns, self.ahead(self.sampled_ns + horizon_ns)))
        if points[-1][1] <= low_mm:
            return []
        if points[0][1] < low_mm:
            points[0] = _crossing(points[0], points[1], low_mm)
        if points[-1][1] > high_mm:
            points[-1] = _crossing(points[-2], points[-1], high_mm)
        return points

    def bend_mm(self, low_mm: Mm, high_mm: Mm) -> Mm:
        """The most that it can have strayed from its samples' straight lines along a passage."""
        times, places = self._times, self._places
        first, last = bisect_left(self._tops, low_mm), bisect_left(self._tops, high_mm)
        afters = range(max(first, 1), min(last + 1, len(times)))
        gaps = [times[i] - times[i - 1] for i in afters if places[i] != places[i - 1]]
        return self._half_acceleration * max(gaps, default=0) ** 2 / 4

    def time_at(self, at_mm: Mm) -> HostNs:
        """When the belt first got this far, as nearly as the samples tell."""
        after = bisect_left(self._tops, at_mm)
        if not 0 < after < len(self._times):
            return self._times[min(after, len(self._times) - 1)]
        before = self._times[after - 1], self._places[after - 1]
        return _crossing(before, (self._times[after], self._places[after]), at_mm)[0]

    def _between(self, after: int, time_ns: HostNs) -> tuple[Mm, Mm]:
        since, until = time_ns - self._times[after - 1], self._times[after] - time_ns
        origin = self._places[after - 1]
        moved = self._places[after] - origin
        error = self._half_acceleration * since * until if moved else 0.0
        return origin + moved * since / (since + until), error


def _crossing(a: tuple[HostNs, Mm], b: tuple[HostNs, Mm], at_mm: Mm) -> tuple[HostNs, Mm]:
    return a[0] + int((b[0] - a[0]) * (at_mm - a[1]) / (b[1] - a[1])), at_mm
