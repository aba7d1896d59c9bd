"""Takes a short run of readings from an open device, and judges their timing."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from sorter.commissioning.findings import Finding
from sorter.core.clock import ClockFit
from sorter.core.units import MS, SECOND
from sorter.devices.device import Device, DeviceSpec
from sorter.sensing.arrays import Pixels

SAMPLE_NS, SILENT_NS = SECOND * 6 // 10, 3 * SECOND
SETTLING = 2  # readings at the start, which may have waited
ENOUGH, FEWEST = 12, 3
KEPT = 4
RATE_SLACK = 1.1
DELAY_SLACK_MS, DELAY_SLACK = 2.0, 1.2
MOST_LOST = 0.05


@dataclass
class Sample:
    sequences: list[int] = field(default_factory=list)
    arrived_ms: list[float] = field(default_factory=list)
    started_ms: list[float] = field(default_factory=list)  # in host time; none without a clock
    data: deque[Pixels] = field(default_factory=lambda: deque(maxlen=KEPT))  # until it is closed


def longest_s(spec: DeviceSpec) -> float:
    """That a sample can take."""
    return (SILENT_NS + (SETTLING + FEWEST + 2) * spec.period_ns) / SECOND


def sample_of(spec: DeviceSpec, device: Device) -> Sample:
    sample, clock, count, began = Sample(), ClockFit(), 0, time.monotonic_ns()
    for _ in range(5):
        asked_ns = time.monotonic_ns()
        if (device_ns := device.clock_ns()) is not None:
            clock.observe(device_ns, asked_ns, time.monotonic_ns())
    while (spent_ns := time.monotonic_ns() - began) < longest_s(spec) * SECOND:
        if spent_ns > SAMPLE_NS and len(sample.arrived_ms) >= (
            ENOUGH if spent_ns < SILENT_NS else FEWEST
        ):
            break
        if (shot := device.read(0.25)) is None:
            continue
        arrived_ns, count = time.monotonic_ns(), count + 1
        sample.data.append(np.asarray(shot.data))
        if count > SETTLING:
            sample.sequences.append(shot.sequence)
            sample.arrived_ms.append(arrived_ns / MS)
            if shot.started_ns is not None and clock.observations:
                sample.started_ms.append(clock.to_host(shot.started_ns) / MS)
    return sample


def timing_findings(spec: DeviceSpec, key: str, sample: Sample) -> Iterator[Finding]:
    """`key` is its station's. A busy PC makes some readings late, so only the usual ones fail."""
    clocked = len(sample.started_ms) == len(sample.arrived_ms)
    gaps = np.diff(sample.started_ms if clocked else sample.arrived_ms)
    if len(gaps) < FEWEST - 1:
        text = f"only {len(sample.data)} readings came in {longest_s(spec):.0f} s"
        yield Finding(spec.name, "failed", text, "check its exposure, its rate and its link")
        return
    period_ms, steps = spec.period_ns / MS, np.diff(sample.sequences)
    own = gaps / np.maximum(steps, 1)  # the device's pace, if its numbers show what was lost
    # With no clock, a hold-up makes a gap and a burst, which move some of these but not all.
    paces = [np.median(gaps), np.median(own)]
    paces += [] if clocked else [np.percentile(gaps, 25), gaps.mean()]
    slow, fast = min(paces) > RATE_SLACK * period_ms, max(paces) < period_ms / RATE_SLACK
    rate = 1000 / max(float(paces[0] if clocked else gaps.mean()), 0.001)
    text = f"{rate:.4g} readings a second"
    if slow or (fast and not spec.triggered):
        name = "frames_per_s" if spec.view else "readings_per_s"
        text = f"wrong rate: it gives {text}, the station file says {1000 / period_ms:g}"
        other = ", or shorten the exposure and give it a link of its own" * bool(slow)
        yield Finding(spec.name, "failed", text, f"set {key}.{name} = {rate:.4g}{other}")
    elif clocked:
        yield from _delay(spec, key, sample, text)
        if (lost := np.mean(gaps > 1.5 * period_ms)) > MOST_LOST:
            text = f"readings are lost, after {lost:.0%} of those that came"
            yield Finding(spec.name, "warning", text, "check its cable, its link and the PC's load")
    else:
        beat_ms = np.median(gaps) if spec.triggered else period_ms
        uneven = list(_spread(spec, key, np.abs(gaps - beat_ms)))
        yield from uneven or [Finding(spec.name, "ok", f"{text}, evenly; it has no clock")]


def _delay(spec: DeviceSpec, key: str, sample: Sample, rate: str) -> Iterator[Finding]:
    delays = np.subtract(sample.arrived_ms, sample.started_ms) - spec.exposure_ns / MS
    least_ms, usual_ms, most_ms = np.percentile(delays, (0, 50, 90))
    stated_ms = spec.delay_ns / MS
    allowed_ms = DELAY_SLACK * stated_ms + DELAY_SLACK_MS + spec.tolerance_ns / MS
    text = f"arrive {usual_ms:.1f} ms after their exposure; delay_ms is {stated_ms:g}"
    if usual_ms <= allowed_ms:
        yield Finding(spec.name, "ok", f"{rate} {text}")
        return
    remedy = f"set {key}.delay_ms = {np.ceil(most_ms):g}, and run `sorter check` again"
    text = f"late readings: they {text}"
    yield Finding(spec.name, "failed" if least_ms > allowed_ms else "warning", text, remedy)


def _spread(spec: DeviceSpec, key: str, beats_ms: Pixels) -> Iterator[Finding]:
    """The daemon drops each reading that is out of step with the one before."""
    tolerance_ms = spec.tolerance_ns / MS
    if (share := np.mean(beats_ms > tolerance_ms)) > MOST_LOST:
        wanted_ms = np.ceil(10 * np.percentile(beats_ms, 99)) / 10
        yield Finding(
            spec.name,
            "failed" if share > 0.5 else "warning",
            f"uneven timing: {share:.0%} of its readings are over {tolerance_ms:g} ms out of step",
            f"take load off the PC, or set {key}.timing_tolerance_ms = {wanted_ms:g}",
        )
