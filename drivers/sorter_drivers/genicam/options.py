"""A GenICam camera's keys in the station file."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from sorter.devices.device import Options
from sorter_drivers.genicam.features import Value

Table = dict[str, Value]
Steps = Table | list[Table]  # a list, where a feature comes more than once
MAX_STEPS = 1000
OWNED = {
    "Width": "width_px",
    "Height": "height_px or bands",
    "OffsetX": "left_px",
    "OffsetY": "top_px",
    "PixelFormat": "pixel_format",
    **dict.fromkeys(("ExposureTime", "ExposureTimeAbs"), "exposure_ms"),
    **dict.fromkeys(("AcquisitionFrameRate", "AcquisitionFrameRateAbs"), "the station's rate"),
    **dict.fromkeys(("TriggerSelector", "TriggerMode", "AcquisitionMode"), "trigger"),
    "TriggerSource": "the option `line`",
    **dict.fromkeys(("AcquisitionStart", "AcquisitionStop"), "the driver"),
}


class Shutter(Struct, frozen=True, forbid_unknown_fields=True):
    close: Steps
    open: Steps


class CameraOptions(Options, frozen=True):
    serial: str | None = None
    line: str | None = None  # None: the camera's first
    edge: Literal["rising", "falling"] = "rising"
    debounce_us: Annotated[int, Meta(ge=0, le=1_000_000)] | None = None
    tick_hz: Annotated[int, Meta(ge=0, le=10**10)] | None = None  # 0: leave its clock unused
    features: Steps = {}
    shutter: Shutter | None = None

    def __post_init__(self) -> None:
        steps = [self.features, *([self.shutter.close, self.shutter.open] if self.shutter else [])]
        names = [name for each in steps for table in tables(each) for name in table]
        if len(names) > MAX_STEPS:
            raise ValueError(f"there are more than the limit of {MAX_STEPS} features")
        for name in names:
            if name in OWNED:
                raise ValueError(f"the feature {name} is set by {OWNED[name]}")
            if not name.isidentifier():
                raise ValueError(f"{name!r} is not a feature's name")


def tables(steps: Steps) -> list[Table]:
    return steps if isinstance(steps, list) else [steps]
