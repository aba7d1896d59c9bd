"""An area camera in a station file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from sorter.config.sensor import (
    MAX_FRAME_PX,
    Corner,
    Gain,
    PixelFormat,
    Sensor,
    Tolerance,
)
from sorter.config.toml_file import PathText
from sorter.core.errors import Slip

Byte = Annotated[int, Field(ge=0, le=255)]


class Camera(Sensor):
    trigger: Literal["eye", "plc", "software", "free"]
    trigger_mm: Annotated[float, Field(ge=-1000, le=1000)] = 0.0
    frames_per_s: Annotated[float, Field(ge=0.1, le=1000)]
    exposure_ms: Annotated[float, Field(gt=0, le=1000)]
    gain_db: Gain | None = None
    width_px: Annotated[int, Field(ge=32, le=MAX_FRAME_PX)]
    height_px: Annotated[int, Field(ge=32, le=MAX_FRAME_PX)]
    left_px: Corner | None = None
    top_px: Corner | None = None
    pixel_format: PixelFormat
    mm_per_px: Annotated[float, Field(ge=0.0001, le=10)]
    travel: Literal["right", "left", "down", "up"] = "right"
    belt_rgb: Annotated[list[Byte], Field(min_length=3, max_length=3)] | None = None
    background: PathText | None = None
    contrast: Annotated[int, Field(ge=1, le=254)] = 20
    edge_tolerance_mm: Tolerance = 2.0

    @property
    def triggered(self) -> bool:
        return self.trigger != "free"

    @property
    def extent_mm(self) -> float:
        along_px = self.width_px if self.travel in ("right", "left") else self.height_px
        return along_px * self.mm_per_px

    @property
    def across_mm(self) -> float:
        return self.width_px * self.height_px * self.mm_per_px**2 / self.extent_mm

    @property
    def period_ms(self) -> float:
        return 1000 / self.frames_per_s

    def slips(self, key: str, folder: Path) -> Iterator[Slip]:
        """Keys of its own that disagree."""
        most = max((max(level, 255 - level) for level in self.belt_rgb or ()), default=255)
        if self.contrast >= most:
            yield f"{key}.contrast", self.contrast, f"must be under {most}, or all is belt"

    def belt_slips(self, key: str) -> Iterator[Slip]:
        """What a camera over a belt needs besides."""
        if self.belt_rgb is None and self.background is None:
            yield f"{key}.belt_rgb", None, "a camera over a belt needs this or `background`"
