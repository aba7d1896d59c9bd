"""What every station of a station file has: a driver, a place, and its devices."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from sorter.config.toml_file import PathText, Table, Word
from sorter.core.formats import FORMATS, FORMATS_IN_WORDS

MAX_LANES = 64
MAX_FRAME_PX = 16384


def _known_format(name: str) -> str:
    if name not in FORMATS:
        raise ValueError(f"must be {FORMATS_IN_WORDS}")
    return name


Length = Annotated[float, Field(gt=0, le=30_000)]
Tolerance = Annotated[float, Field(ge=0, le=1000)]
Corner = Annotated[int, Field(ge=0, le=MAX_FRAME_PX)]
Gain = Annotated[float, Field(ge=-12, le=60)]
PixelFormat = Annotated[str, AfterValidator(_known_format)]


class Device(Table):
    lanes: Annotated[list[Annotated[int, Field(ge=1, le=MAX_LANES)]], Field(min_length=1)]
    """The lanes that it serves, counted from 1; a spectrometer serves one."""
    options: dict[str, Any] = {}
    """Driver's options that add to its station's, or replace them."""
    simulator: PathText | None = None
    """On a practice line, the socket that stands in for the hardware."""


class Sensor(Table):
    name: Word
    """What recipes call it."""
    driver: str
    """The name of an installed driver."""
    offset_mm: Length
    """The middle of its view or spot."""
    delay_ms: Annotated[float, Field(ge=0, le=1000)]
    """The time from the end of an exposure until the PC has the reading."""
    timing_tolerance_ms: Annotated[float, Field(ge=0, le=1000)] = 0.25
    """The error allowed in a reading's time."""
    options: dict[str, Any] = {}
    """The driver's own options."""
    devices: Annotated[list[Device], Field(max_length=MAX_LANES)] = []
    """Its devices, which between them serve each lane once. Default: one, for all lanes."""

    def served(self, lanes: int) -> dict[str, Device]:
        """Each device by name. With none listed, one device serves every lane."""
        if len(self.devices) > 1:
            return {f"{self.name}.{n}": device for n, device in enumerate(self.devices, 1)}
        return {self.name: (self.devices or [Device(lanes=list(range(1, lanes + 1)))])[0]}
