"""A spectrometer or a push-broom camera in a station file."""

from typing import Annotated

from pydantic import Field

from sorter.config.sensor import MAX_FRAME_PX, Corner, Gain, Length, PixelFormat, Sensor
from sorter.config.toml_file import PathText, Table


class References(Table):
    max_age_min: Annotated[float, Field(ge=0.05, le=100_000)] = 480.0
    max_dark_age_min: Annotated[float, Field(ge=0.05, le=1_000_000)] = 1440.0
    max_drift_percent: Annotated[float, Field(gt=0, le=1000)] = 10.0
    white_reflectance: Annotated[float, Field(gt=0, le=1e9)] = 1.0
    dark_reflectance: Annotated[float, Field(ge=-1e9, le=0)] = 0.0
    absorbance: bool = False


class Spectrometer(Sensor):
    spot_mm: Length
    readings_per_s: Annotated[float, Field(ge=0.1, le=5000)]
    integration_ms: Annotated[float, Field(gt=0, le=10_000)]
    range_nm: Annotated[list[float], Field(min_length=2, max_length=2)]
    references: References = References()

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
    bands: Annotated[int, Field(ge=2, le=MAX_FRAME_PX)]
    left_px: Corner | None = None
    top_px: Corner | None = None
    gain_db: Gain | None = None
    pixel_format: PixelFormat
    mm_per_px: Annotated[float, Field(ge=0.0001, le=10)]
    wavelengths: PathText | Annotated[list[float], Field(min_length=2, max_length=MAX_FRAME_PX)]
    belt_reflectance: Annotated[list[float], Field(min_length=2, max_length=2)] = [-1.0, 0.1]
    glare_above: Annotated[float, Field(gt=0, le=100)] = 1.5
