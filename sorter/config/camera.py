"""An area camera in a station file."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from sorter.config.sensor import (
    MAX_FRAME_PX,
    MAX_LANES,
    Corner,
    Device,
    Gain,
    PixelFormat,
    Sensor,
    Tolerance,
)
from sorter.config.toml_file import PathText, repeated
from sorter.core.errors import Slip

Byte = Annotated[int, Field(ge=0, le=255)]
Contrast = Annotated[int, Field(ge=1, le=254)]
Edges = Annotated[
    list[Annotated[list[Corner], Field(min_length=2, max_length=2)]], Field(max_length=MAX_LANES)
]
MAX_BALANCE = 8.0
Balance = Annotated[
    list[Annotated[float, Field(ge=1 / MAX_BALANCE, le=MAX_BALANCE)]],
    Field(min_length=3, max_length=3),
]
MIN_LANE_PX = 8


class CameraDevice(Device):
    """Each key that it leaves out is its station's."""

    background: PathText | None = None
    """Its picture of the empty belt, which no other device may share. Default: the station's."""
    contrast: Contrast | None = None
    """Its own `contrast`. Default: the station's."""
    lane_edges_px: Edges | None = None
    """Its own `lane_edges_px`. Default: the station's."""
    white_balance: Balance | None = None
    """Its own `white_balance`. Default: the station's."""


class Camera(Sensor):
    trigger: Literal["eye", "plc", "software", "free"]
    """What starts a frame: an eye of its own, the PLC, the PC, or nothing as it runs free."""
    trigger_mm: Annotated[float, Field(ge=-1000, le=1000)] = 0.0
    """Where an item's leading edge triggers it, past the middle of the view."""
    frames_per_s: Annotated[float, Field(ge=0.1, le=1000)]
    """Its rate or, if it is triggered, the most that it can take."""
    exposure_ms: Annotated[float, Field(gt=0, le=1000)]
    """The exposure of a frame, at most the time between two."""
    gain_db: Gain | None = None
    """The sensor's gain. Default: as the camera has it."""
    width_px: Annotated[int, Field(ge=32, le=MAX_FRAME_PX)]
    """A frame's columns."""
    height_px: Annotated[int, Field(ge=32, le=MAX_FRAME_PX)]
    """A frame's rows."""
    left_px: Corner | None = None
    """The left edge of its region on the sensor. Default: as the camera has it."""
    top_px: Corner | None = None
    """The top edge of its region on the sensor. Default: as the camera has it."""
    pixel_format: PixelFormat
    """The format of its frames, of which crops keep the top 8 bits."""
    mm_per_px: Annotated[float, Field(ge=0.0001, le=10)]
    """The picture's scale, at the height of the product."""
    travel: Literal["right", "left", "down", "up"] = "right"
    """The way that items move in the picture."""
    belt_rgb: Annotated[list[Byte], Field(min_length=3, max_length=3)] | None = None
    """The colour of a plain, evenly lit belt, before white balance.
    Required over a belt, unless there is a `background`."""
    background: PathText | None = None
    """A picture of the empty belt, used in place of `belt_rgb`."""
    finder: Literal["belt", "threshold"] = "belt"
    """Whether an item is what differs from the belt, or what is lighter than its surroundings."""
    contrast: Contrast = 20
    """A sample within this many levels of the belt, in every channel, is belt."""
    lane_edges_px: Edges | None = None
    """`[from, to]` across the belt, for each of a device's lanes. Default: equal strips."""
    white_balance: Balance | None = None
    """Gains for red, green and blue, applied to a colour camera's crops and colours."""
    edge_tolerance_mm: Tolerance = 2.0
    """How far camera and eye may disagree on an edge, beyond the position's uncertainty."""
    devices: Annotated[list[CameraDevice], Field(max_length=MAX_LANES)] = []  # type: ignore[assignment]
    """As at any station, with more keys. Default: one, for all lanes."""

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

    def served(self, lanes: int) -> dict[str, Device]:
        if self.devices:
            return super().served(lanes)
        return {self.name: CameraDevice(lanes=list(range(1, lanes + 1)))}

    def own(self, device: Device, key: str) -> Any:
        """One of `CameraDevice`'s keys, as it holds for this device."""
        return getattr(device, key) or getattr(self, key)

    def slips(self, key: str, folder: Path) -> Iterator[Slip]:
        """Keys of its own that disagree."""
        most = max((max(level, 255 - level) for level in self.belt_rgb or ()), default=255)
        across_px = self.height_px if self.travel in ("right", "left") else self.width_px
        tables: dict[str, Camera | CameraDevice] = {key: self}
        tables |= {f"{key}.devices[{n}]": device for n, device in enumerate(self.devices, 1)}
        for name, table in tables.items():
            if (table.contrast or 0) >= most and not (table.background or self.background):
                yield f"{name}.contrast", table.contrast, f"must be under {most}, or all is belt"
            if table.white_balance and self.pixel_format.startswith("Mono"):
                yield f"{name}.white_balance", table.white_balance, "needs a colour camera"
            if why := _misplaced(table.lane_edges_px or [], across_px):
                yield f"{name}.lane_edges_px", table.lane_edges_px, why
        pictures = [self.own(device, "background") for device in self.devices]
        for shared in repeated([picture for picture in pictures if picture]):
            yield f"{key}.background", shared, "each of its devices needs one of its own"

    def belt_slips(self, key: str) -> Iterator[Slip]:
        """What a camera over a belt needs besides."""
        if not self.belt_rgb and not all(
            self.own(d, "background") for d in self.served(1).values()
        ):
            yield f"{key}.belt_rgb", None, "a camera over a belt needs this or `background`"


def _misplaced(edges: list[list[int]], across_px: int) -> str | None:
    if any(high - low < MIN_LANE_PX for low, high in edges):
        return f"each lane is [from, to], and at least {MIN_LANE_PX} pixels wide"
    if any(high > across_px for _, high in edges):
        return f"the frame has only {across_px} pixels across the belt"
    if any(one[1] > other[0] for one, other in pairwise(sorted(edges))):
        return "lanes must not overlap"
    return None
