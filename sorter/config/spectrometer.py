"""A spectrometer or a push-broom camera in a station file."""

from typing import Annotated

from pydantic import Field

from sorter.config.sensor import MAX_FRAME_PX, Corner, Gain, Length, PixelFormat, Sensor
from sorter.config.toml_file import PathText, Table


class References(Table):
    max_age_min: Annotated[float, Field(ge=0.05, le=100_000)] = 480.0
    """The age at which a white reference is stale."""
    max_dark_age_min: Annotated[float, Field(ge=0.05, le=1_000_000)] = 1440.0
    """The age at which a dark reference is stale."""
    max_drift_percent: Annotated[float, Field(gt=0, le=1000)] = 10.0
    """How far the light on the bare belt may change after a white is taken."""
    white_reflectance: Annotated[float, Field(gt=0, le=1e9)] = 1.0
    """What the white stands for: the tile's reflectance, or 100 times that for per cent."""
    dark_reflectance: Annotated[float, Field(ge=-1e9, le=0)] = 0.0
    """What the dark stands for."""
    absorbance: bool = False
    """Give -log10 of the reflectance."""


class Spectrometer(Sensor):
    spot_mm: Length
    """The length of its spot, or the width of a line camera's line, along the belt."""
    readings_per_s: Annotated[float, Field(ge=0.1, le=5000)]
    """The rate at which it runs free."""
    integration_ms: Annotated[float, Field(gt=0, le=10_000)]
    """The exposure of a reading, at most the time between two."""
    range_nm: Annotated[list[float], Field(min_length=2, max_length=2)]
    """`[shortest, longest]` of its wavelengths, which must cover those of its models."""
    references: References = References()
    """The limits of its dark and white references, and what they stand for."""

    @property
    def extent_mm(self) -> float:
        return self.spot_mm

    @property
    def exposure_ms(self) -> float:
        return self.integration_ms

    @property
    def period_ms(self) -> float:
        return 1000 / self.readings_per_s


class LineCamera(Spectrometer):
    """Each frame is one line across the belt: a column for each place, a row for each band."""

    width_px: Annotated[int, Field(ge=8, le=MAX_FRAME_PX)]
    """A frame's columns, one for each place across the belt."""
    bands: Annotated[int, Field(ge=2, le=MAX_FRAME_PX)]
    """A frame's rows, one for each wavelength."""
    left_px: Corner | None = None
    """The left edge of its region on the sensor. Default: as the camera has it."""
    top_px: Corner | None = None
    """The top edge of its region on the sensor. Default: as the camera has it."""
    gain_db: Gain | None = None
    """The sensor's gain. Default: as the camera has it."""
    pixel_format: PixelFormat
    """The format of its frames, which must be a Mono one."""
    mm_per_px: Annotated[float, Field(ge=0.0001, le=10)]
    """The scale across the belt."""
    wavelengths: PathText | Annotated[list[float], Field(min_length=2, max_length=MAX_FRAME_PX)]
    """Each row's wavelength in nm: a file of them, a list, or a polynomial's terms."""
    belt_reflectance: Annotated[list[float], Field(min_length=2, max_length=2)] = [-1.0, 0.1]
    """A pixel within `[lowest, highest]`, as shares of the white, is belt."""
    glare_above: Annotated[float, Field(gt=0, le=100)] = 1.5
    """A pixel above this share of the white, or saturated in any band, is glare."""
