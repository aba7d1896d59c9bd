"""Times the link's round trips against what the budget assumes, and says which keys to change."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sorter.commissioning.findings import Finding
from sorter.commissioning.probe import Heard, Probe
from sorter.config import link_timing, plc_load
from sorter.config.station import StationFile
from sorter.core.units import MS
from sorter.plc.requests import Request

LINK = "link"
PATIENT_MS = 500  # so that a slow PLC is timed, and not taken for a silent one
SLACK_MS, SLACK = 2.0, 1.15  # for the PC's own lateness
LEAST_ROUNDS = 8
FAILURES_TO_GIVE_UP = 5
MOST_SCAN_MS = 200  # that a station file can state
MOST_FAILED = 0.02


@dataclass
class Trips:
    request: Request
    heard: list[Heard] = field(default_factory=list)

    @property
    def times_ms(self) -> list[float]:
        return [each.took_ns / MS for each in self.heard if each.words is not None]

    def ms(self, percent: float) -> float:
        return float(np.percentile(self.times_ms, percent))

    def assumed_ms(self, station: StationFile) -> float:
        """At most, on an empty belt: the request may have to wait out a whole scan."""
        plc, load, shape = station.plc, plc_load.load(station), self.request.shape
        wire_ns = link_timing.request_ns(plc, *shape) + link_timing.returning_ns(plc, *shape)
        busy_ns = link_timing.thinking_ns(plc, *shape) * load.stretch + load.idle_scan_ns
        return (wire_ns + busy_ns + link_timing.HOST_TURNAROUND_NS) / MS

    def exceeds(self, station: StationFile, percent: float) -> bool:
        return self.ms(percent) > SLACK * self.assumed_ms(station) + SLACK_MS

    def figures(self, station: StationFile) -> dict[str, Any]:
        names = {"p50": 50, "p99": 99, "max": 100} if self.times_ms else {}
        area = self.request.area.name.lower().replace("_", " ")
        return {
            "read": f"{self.request.size} {area}",
            "requests": len(self.heard),
            "failures": len(self.heard) - len(self.times_ms),
            "round_trip_ms": {name: round(self.ms(at), 2) for name, at in names.items()},
            "assumed_ms": round(self.assumed_ms(station), 2),
        }


async def measure(
    probe: Probe, station: StationFile, requests: Sequence[Request], seconds: float
) -> list[Trips]:
    plc = station.plc.model_copy(update={"timeout_ms": max(station.plc.timeout_ms, PATIENT_MS)})
    trips, end, failed = [Trips(each) for each in requests], time.monotonic() + seconds, 0
    while time.monotonic() < end or len(trips[0].heard) < LEAST_ROUNDS:
        for each in trips:
            each.heard.append(heard := await probe.read(plc, each.request))
            failed = (failed + 1) * (heard.words is None)
        if failed >= FAILURES_TO_GIVE_UP:
            break
    return trips


def judged(station: StationFile, trips: list[Trips]) -> Iterator[Finding]:
    heard = [one for each in trips for one in each.heard]
    yield from _faults(heard)
    if not (trips := [each for each in trips if each.times_ms]):
        return
    worst = max(trips, key=lambda each: each.ms(50) - each.assumed_ms(station))
    text = f"a round trip takes {worst.ms(50):.1f} ms, against {worst.assumed_ms(station):.1f} ms"
    if any(each.exceeds(station, 50) for each in trips):
        # A busy PC makes some trips late; a slow PLC makes nearly all.
        sure = any(each.exceeds(station, 10) for each in trips)
        remedy = _slower(station, trips)
        yield Finding(LINK, "failed" if sure else "warning", f"slower than assumed: {text}", remedy)
    else:
        yield Finding(LINK, "ok", f"{text} assumed")
    yield from _tail(station, trips)


def _faults(heard: list[Heard]) -> Iterator[Finding]:
    if failures := Counter(each.why for each in heard if each.words is None):
        cause, _, remedy = failures.most_common(1)[0][0].partition(": ")
        text = f"{failures.total()} of {len(heard)} requests failed ({cause})"
        many = failures.total() > max(MOST_FAILED * len(heard), 1)
        yield Finding(LINK, "failed" if many else "warning", text, remedy)
    if any(each.echoed for each in heard):
        yield Finding(
            LINK,
            "warning",
            "the adapter echoes what the PC sends; the link picks the replies out, others may not",
            "turn the echo off by the adapter's jumper or switch",
        )
    if stray := sum(each.stray > 0 for each in heard if each.words is not None):
        yield Finding(
            LINK,
            "warning",
            f"stray bytes came with {stray} of {len(heard)} replies, as on a bus with no bias",
            "switch on the bias and termination resistors, and join the signal grounds",
        )
    if others := sorted({unit for each in heard for unit in each.others}):
        text = f"unit {others[0]} replies to a second master on the bus"
        yield Finding(LINK, "failed", text, "give the PLC a bus of its own")


def _slower(station: StationFile, trips: list[Trips]) -> str:
    """What grows with a request's size is the CPU's speed. The rest is its scan."""
    plc = station.plc
    key, step, most = ("time_factor", 0.1, 3) if plc.model else ("reply_us_per_byte", 10, 2000)
    small, *_, large = sorted(trips * 2, key=lambda each: each.request.shape)

    def late_ms(each: Trips, percent: float) -> float:
        return each.ms(percent) - each.assumed_ms(station)

    changes: dict[str, float] = {}
    sized = large.request.shape[1] - small.request.shape[1] > 4
    if sized and late_ms(large, 10) - late_ms(small, 10) > SLACK_MS:
        while late_ms(large, 10) > late_ms(small, 10) and getattr(station.plc, key) < most:
            changes[key] = min(round(getattr(station.plc, key) + step, 1), most)
            station = station.model_copy(update={"plc": plc.model_copy(update=changes)})
    if (rest_ms := max(late_ms(each, 90) for each in trips)) > 0:
        changes["scan_ms"] = math.ceil(plc.scan_ms + rest_ms)
    if changes.get("scan_ms", 0) > MOST_SCAN_MS:
        return f"shorten the PLC's scan to under {MOST_SCAN_MS} ms, and remove any gateway"
    keys = " and ".join(f"plc.{key} = {value:g}" for key, value in changes.items())
    return f"set {keys}, and run `sorter check` again"


def _tail(station: StationFile, trips: list[Trips]) -> Iterator[Finding]:
    plc = station.plc
    late_ms = max(each.ms(100) - each.assumed_ms(station) for each in trips)
    over_ms = max(
        each.ms(100) - link_timing.patience_ns(plc, *each.request.shape) / MS for each in trips
    )
    text = f"the slowest reply was {late_ms:.0f} ms late"
    if over_ms > 0:
        remedy = f"set plc.timeout_ms = {math.ceil(plc.timeout_ms + 1.5 * over_ms)}"
        yield Finding(LINK, "warning", f"{text}, and the daemon would have given up on it", remedy)
    if station.soft_plc and late_ms > station.soft_plc.jitter_ms:
        remedy = f"take load off the PC, or set soft_plc.jitter_ms = {math.ceil(1.5 * late_ms)}"
        yield Finding(LINK, "warning", f"{text}, which would restart the soft PLC", remedy)
