"""What the source of a process input must offer. Drivers register under `sorter.gauges`."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from sorter.config.process import ProcessInput
from sorter.core.errors import BadInputError
from sorter.devices.device import Options


class Sample(NamedTuple):
    value: float
    age_s: float = 0.0


class Gauge(ABC):
    """Building one opens nothing, and raises `ValueError` for options that disagree."""

    takes: ClassVar[type[Options]]

    def __init__(self, options: Any, folder: Path) -> None:
        """`options` is a `takes`. Paths start from `folder`, the station file's."""
        self.options, self.folder = options, folder

    @abstractmethod
    def read(self) -> Sample:
        """May block. `OSError`: it is out of reach. `BadInputError`: what it gives is no value."""


def scaled(entry: ProcessInput, gauge: Gauge) -> Sample:
    raw, age_s = gauge.read()
    return Sample(raw * entry.scale + entry.offset, age_s)


def require_valid(entry: ProcessInput, sample: Sample) -> None:
    """The words leave the value out, so that they stay the same for as long as the cause does."""
    low, high = entry.range
    if not low <= sample.value <= high:
        raise BadInputError(f"it is outside its range, {low:g} to {high:g}")
    if sample.age_s > entry.max_age_s:
        raise BadInputError(f"its last value is older than {entry.max_age_s:g} s")
