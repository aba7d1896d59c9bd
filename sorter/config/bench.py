"""A station with no belt, which measures on a timer, a switch or a new file."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from sorter.config.toml_file import Name, Table
from sorter.core.errors import Slip
from sorter.core.line import MAX_EXITS

BELT_TABLES = ("lanes", "belt", "eye", "plc", "plant", "mailbox", "soft_plc", "exits", "failsafe")
_FILES = {"frames_per_s": 1000.0, "exposure_ms": 1.0, "width_px": 32, "height_px": 32}
_FILES_BY_TABLE: dict[str, dict[str, Any]] = {
    "cameras": _FILES | {"pixel_format": "RGB8"},
    "spectrometers": {"readings_per_s": 1000.0, "integration_ms": 1.0},
}
_PLACELESS: dict[str, dict[str, Any]] = {
    "cameras": {"trigger": "free", "mm_per_px": 1.0},
    "spectrometers": {"spot_mm": 1.0},
    "line_cameras": {"spot_mm": 1.0},
}


class Bench(Table):
    trigger: Literal["timer", "switch", "file"]
    """What starts a measurement: a timer, a switch's closing, or a file in a watched folder."""
    every_s: Annotated[float, Field(ge=0.05, le=86_400)] = 10.0
    """The timer's period."""
    lasts_ms: Annotated[int, Field(ge=1, le=20_000)] = 500
    """After a timer or switch, spectra are averaged, or a frame awaited, for this long."""
    switch_driver: str = "modem-line"
    """The switch's driver, as for an eye on the PC."""
    switch_options: dict[str, Any] = {}
    """That driver's options."""
    bins: Annotated[list[Name], Field(max_length=MAX_EXITS)] = []
    """The names that a recipe's grades may give as their exit, beside `end`.
    Default: `["done"]`."""


class BenchOnly(Table):
    bench: Bench


def belt_slips(data: dict[str, Any]) -> Iterator[Slip]:
    for key in BELT_TABLES:
        if key in data:
            yield key, data[key], "means nothing with [bench], which has no belt; remove it"


def completed(data: dict[str, Any], bench: Bench) -> dict[str, Any]:
    """With a nominal belt that nothing ever rides, so that one schema serves both kinds of file."""
    speeds = dict.fromkeys(("speed_m_s", "min_speed_m_s", "max_speed_m_s"), 1.0)
    # A spectrometer keeps as many readings as the longest item takes to pass.
    sizes = {
        "min_length_mm": 10.0,
        "max_length_mm": max(bench.lasts_ms + 500.0, 1000.0),
        "rate_per_s": 1.0,
    }
    whole = data | {
        "belt": speeds | {"counting": "fixed"},
        "items": _over(sizes, data.get("items", {})),
        "plc": {"link": "modbus-tcp", "cpu": "other", "commit_mm": 1.0},
        "exits": [{"name": name, "offset_mm": 1.0} for name in bench.bins or ["done"]],
    }
    for table, own in _PLACELESS.items():
        if isinstance(stations := data.get(table), list):
            own = own | {"offset_mm": 1.0, "delay_ms": 0.0, "timing_tolerance_ms": 50.0}
            own |= _FILES_BY_TABLE.get(table, {}) if bench.trigger == "file" else {}
            whole[table] = [_over(own, station) for station in stations]
    return whole


def _over(defaults: dict[str, Any], given: object) -> object:
    return defaults | given if isinstance(given, dict) else given
