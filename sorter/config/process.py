"""A process input in a station file: a number that a model is given beside each reading."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
from pydantic import Field

from sorter.config import plugins
from sorter.config.secrecy import masked, without_secrets
from sorter.config.toml_file import Name, Table, one_of
from sorter.core.errors import Slip

MAX_PROCESS_INPUTS = 16
LARGEST = 1e15  # as in a data set's table

Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]


class ProcessInput(Table):
    name: Name
    """As the model names it: its column in training, in lower case with `_` for spaces."""
    driver: str
    """`"modbus"`, `"csv"`, or a driver of your own."""
    options: dict[str, Any] = {}
    """That driver's options."""
    scale: Number = 1.0
    """What is read is multiplied by this, which must not be 0."""
    offset: Number = 0.0
    """This is then added, to give the value."""
    range: Annotated[list[Number], Field(min_length=2, max_length=2)] = [-LARGEST, LARGEST]
    """`[lowest, highest]` of a valid value."""
    every_s: Annotated[float, Field(ge=0.05, le=3600)] = 1.0
    """The time between reads."""
    max_age_s: Annotated[float, Field(ge=0.1, le=604_800)] = 10.0
    """How long a value holds; at least twice `every_s`."""

    def gauge(self, folder: Path) -> Any:
        """Its driver's `Gauge`. `folder` is the station file's."""
        driver = plugins.load("gauges", self.driver)
        return driver(msgspec.convert(self.options, driver.takes), folder)

    def slips(self, key: str, folder: Path) -> Iterator[Slip]:
        if not self.scale:
            yield f"{key}.scale", self.scale, "must not be 0"
        if self.range[0] >= self.range[1]:
            yield f"{key}.range", self.range, "must be [lowest, highest]"
        if self.max_age_s < 2 * self.every_s:
            yield (
                f"{key}.max_age_s",
                self.max_age_s,
                f"must be at least 2 x every_s ({self.every_s})",
            )
        if self.driver not in (drivers := plugins.installed("gauges")):
            yield f"{key}.driver", self.driver, one_of(drivers)
            return
        try:
            self.gauge(folder)
        except (msgspec.ValidationError, ValueError) as error:
            known = ", ".join(plugins.load("gauges", self.driver).takes.__struct_fields__)
            why = str(error).replace("$.", "").replace("Object ", "")
            allowed = f"{without_secrets(why, self.options)}; this driver's options: {known}"
            yield f"{key}.options", masked(self.options), allowed
