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
    failsafe_stop: Count | None = None
    stall_s: Annotated[float, Field(ge=0.5, le=3600)] = AlarmLimits().stall_ns / SECOND
    light_percent: Percent = 20.0
    dirt_percent: Percent = 15.0
    optics_s: Annotated[float, Field(ge=0.5, le=3600)] = 60.0
