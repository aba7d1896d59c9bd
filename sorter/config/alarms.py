"""The station file's `[alarms]`: when the line calls for somebody."""

from typing import Annotated

from pydantic import Field

from sorter.config.toml_file import Table
from sorter.core.line import AlarmLimits
from sorter.core.units import SECOND

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Percent = Annotated[float, Field(ge=0, le=90)]


class Alarms(Table):
    failsafe_run: Count = AlarmLimits().failsafe_run
    """This many fail-safe or unknown exits in a row on one lane raise a warning."""
    failsafe_stop: Count | None = None
    """A run of this many stops the feeder. Default: never."""
    stall_s: Annotated[float, Field(ge=0.5, le=3600)] = AlarmLimits().stall_ns / SECOND
    """How long the belt may stay below nine tenths of its lowest speed."""
    light_percent: Percent = 20.0
    """The change in the bare belt's or the white's light that warns; 0 turns it off."""
    dirt_percent: Percent = 15.0
    """The change at a spot in a camera's picture that warns; 0 turns it off, and haze too."""
    optics_s: Annotated[float, Field(ge=0.5, le=3600)] = 60.0
    """The least time in which a camera takes the looks that it judges dirt and light by."""
