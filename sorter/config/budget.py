"""What a line has to spare: time to the deadline, room on an item, gap between items."""

import math
from dataclasses import dataclass

from sorter.config.camera import Camera
from sorter.config.spectrometer import Spectrometer
from sorter.config.station import StationFile
from sorter.core.line import LONG_CYCLE, Line
from sorter.core.units import MS

TAG_TO_COMMIT_CYCLES = 5  # two for a tag in a burst, one for its readings, two for its verdict


@dataclass(frozen=True)
class StationBudget:
    uncertainty_mm: float
    readings_on_smallest: int  # for a camera: frames that hold all of the longest item
    usable_mm: float  # travel during which a reading is wholly of the item
    available_ms: float  # from the last reading to the commit point, at the highest speed
    device_ms: float
    model_ms: float
    link_ms: float

    @property
    def spare_ms(self) -> float:
        return self.available_ms - self.device_ms - self.model_ms - self.link_ms


def station_budget(line: Line, sensor: Camera | Spectrometer, model_ms: float) -> StationBudget:
    per_ms = line.max_speed / 1000
    uncertainty = line.reading_error_mm(sensor.offset_mm) + line.bend_mm()
    uncertainty += per_ms * sensor.timing_tolerance_ms
    if isinstance(sensor, Camera):
        usable = sensor.extent_mm - line.max_length_mm - 2 * uncertainty
        last_mm = sensor.offset_mm + sensor.extent_mm / 2
    else:
        usable = line.min_length_mm - sensor.spot_mm - 2 * uncertainty
        last_mm = sensor.offset_mm + line.max_length_mm
    readings = max(math.floor((usable / per_ms - sensor.exposure_ms) / sensor.period_ms), 0)
    if isinstance(sensor, Camera) and sensor.triggered:
        readings = int(usable > per_ms * sensor.exposure_ms)
    # A station close to the eye must still wait for the tag.
    last_mm = max(last_mm, line.max_length_mm + line.merge_gap_mm)
    link_ms = (line.verdict_ns + (1 + LONG_CYCLE) * line.cycle_ns) / MS
    available = (line.commit_mm - last_mm) / per_ms
    return StationBudget(
        uncertainty, readings, usable, available, sensor.delay_ms, model_ms, link_ms
    )


def smallest_gap_mm(line: Line) -> float:
    """Between two items that are to be sure of different exits."""
    return max(line.resolved_gap_mm(), line.worst_overhang_mm() + 2 * line.tracking_error_mm(0))


def error_terms(line: Line, offset_mm: float, speed: float | None = None) -> str:
    """`Line.tracking_error_mm`, in words."""
    return (
        f"{line.eye_tolerance_mm:g} mm eye + {line.sampling_mm(speed):.1f} mm sampling + "
        f"{1 / line.ticks_per_mm + line.count_error_mm:.1f} mm count + "
        f"{line.slip * offset_mm:.1f} mm slip"
        + " and spread of the belt's three speeds"
        * (line.counting == "fixed")
    )


def with_rate(file: StationFile, rate_per_s: float) -> StationFile:
    return file.model_copy(
        update={"items": file.items.model_copy(update={"rate_per_s": rate_per_s})}
    )
