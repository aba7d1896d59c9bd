"""The station file's `[records]`: what is kept, and for how long."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from sorter.config.toml_file import Name, Table

Days = Annotated[float, Field(ge=0, le=36_500)]


def _starts(shifts: dict[str, str]) -> dict[str, str]:
    if not all(re.fullmatch(r"([01][0-9]|2[0-3]):[0-5][0-9]", each) for each in shifts.values()):
        raise ValueError('each must start at a time such as "06:00"')
    if len(set(shifts.values())) < len(shifts):
        raise ValueError("each must start at a different time")
    return shifts


class Records(Table):
    sample_percent: Annotated[float, Field(ge=0, le=100)] = 2.0
    """The share of ordinary items whose pictures are kept."""
    doubt_below: Annotated[float, Field(ge=0, le=1)] = 0.7
    """An item with a confidence below this is doubtful, so its pictures are kept."""
    readings_gb_per_hour: Annotated[float, Field(ge=0, le=1000)] = 2.0
    """The budget for crops and spectra in the trace, before compression."""
    raw_frames: bool = False
    """Always record raw frames."""
    flight_min: Annotated[float, Field(ge=0, le=60)] = 5.0
    """The minutes of trace that are saved on an alarm; 0 saves none."""
    trace_days: Days = 14.0
    """How long traces are kept; 0 keeps only the flight recorder's minutes."""
    picture_days: Days = 90.0
    """How long pictures are kept."""
    journal_days: Annotated[float, Field(ge=1, le=36_500)] | None = None
    """How long the journal's items are kept. Default: for ever."""
    max_disk_percent: Annotated[float, Field(ge=0.001, le=95)] = 50.0
    """The share of the disk for traces, flights and pictures together."""
    shifts: Annotated[
        dict[Name, str], Field(min_length=1, max_length=12), AfterValidator(_starts)
    ] = {"early": "06:00", "late": "14:00", "night": "22:00"}
    """Each shift's start, under its name."""
