"""What a camera or spectrometer driver must offer. Drivers register under `sorter.devices`."""

import importlib
from abc import ABC, abstractmethod
from types import ModuleType
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from sorter.core.formats import layout
from sorter.core.units import DeviceNs
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.pixels import counts
from sorter.sensing.references import Policy, Response
from sorter.sensing.scans import Scan
from sorter.sensing.view import View

Kind = Literal["camera", "spectrometer", "line_camera"]
Trigger = Literal["free", "eye", "plc", "software"]  # "eye" and "plc" both come on a wire


class DeviceError(Exception):
    """A failure that a person can mend. Alarms and `sorter doctor` show both texts."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}; {remedy}")
        self.cause, self.remedy = cause, remedy


class DeviceWarning(DeviceError):
    """A doubt that the line can live with."""


class Frame(Struct, frozen=True, kw_only=True):
    """What a camera is to be set to. None leaves a setting as the camera has it."""

    width_px: int
    height_px: int  # a line camera's bands
    pixel_format: str
    left_px: int | None = None
    top_px: int | None = None
    gain_db: float | None = None

    @property
    def layout(self) -> tuple[tuple[int, ...], str]:
        return layout(self.pixel_format, self.width_px, self.height_px)

    def fits(self, data: Pixels) -> bool:
        shape, kind = self.layout
        return bool(data.shape == shape and data.dtype == kind)


class DeviceSpec(Struct, frozen=True, kw_only=True):
    name: str
    station: str
    driver: str
    options: dict[str, Any] = {}
    lanes: tuple[int, ...] = (0,)  # counted from 0
    exposure_ns: int
    period_ns: int  # between readings; for a triggered camera, the least
    trigger: Trigger = "free"
    trigger_mm: float = 0.0  # where an item's front edge triggers it
    delay_ns: int = 0  # from the end of exposure to arrival; times a device that has no clock
    tolerance_ns: int = 0
    keep: int = 6  # a shot's data must stay valid until this many more have been read
    frame: Frame | None = None  # None for a spectrometer
    view: View | None = None  # an area camera's
    scan: Scan | None = None  # a line camera's
    range_nm: tuple[float, float] | None = None  # as the station file states it
    policy: Policy = Policy()
    folder: str = "."  # the station file's, which paths in the options start from
    state: str = "."  # the line's state folder
    simulator: str | None = None  # the socket of the simulator that stands in for the hardware

    @property
    def triggered(self) -> bool:
        return self.trigger != "free"

    def counts(self, data: Pixels) -> Pixels:
        """A shot's data with one number for each pixel."""
        return counts(data, self.frame.pixel_format) if self.frame else data

    @property
    def kind(self) -> Kind:
        return "line_camera" if self.scan else "camera" if self.frame else "spectrometer"


class Shot(NamedTuple):
    """`data` is a frame in `spec.frame.layout`, or a spectrum at the device's wavelengths.

    A source whose files have sizes of their own gives RGB pictures of any size, or spectra as two
    rows: wavelengths over values.
    """

    sequence: int  # may wrap, but differs from the one before
    data: Pixels | Floats
    started_ns: DeviceNs | None = None  # the start of exposure, if the device has a clock
    source: str = ""  # the file that it came from


class Options(Struct, frozen=True, forbid_unknown_fields=True):
    """A driver's own keys in the station file, which `sorter check` tests without the device."""


OwnOptions = TypeVar("OwnOptions", bound=Options)


class Device(ABC):
    """Opened by building it, in a process of its own. Any exception restarts that process.

    Its module must import without the vendor's library; `library` fetches that when it opens.
    """

    kinds: ClassVar[tuple[Kind, ...]]
    triggers: ClassVar[tuple[Trigger, ...]] = ("free",)
    takes: ClassVar[type[Options]] = Options
    by_file: ClassVar[bool] = False  # each reading is an item, and may be long in coming

    wavelengths_nm: Floats | None = None  # a spectrometer's, rising
    response: Response | None = None  # a spectrometer's, if it gives counts that need references
    settings: dict[str, str] = {}  # as read back. A reference holds only while these stay the same
    has_shutter = False

    def __init__(self, spec: DeviceSpec) -> None:
        self.spec = spec

    @abstractmethod
    def read(self, timeout_s: float) -> Shot | None:
        """Wait for the next frame or spectrum. Raises if the device has gone."""

    def clock_ns(self) -> DeviceNs | None:
        """Latch the device's clock, if it has one."""
        return None

    def trigger(self) -> None:
        """Take one frame. Like `shutter`, called from another thread while `read` waits."""
        raise NotImplementedError

    def shutter(self, closed: bool) -> None:
        raise NotImplementedError

    def doubts(self) -> list[DeviceError]:
        """What is amiss with an open device, for `sorter doctor`."""
        return []

    def close(self) -> None:  # noqa: B027
        """Leave the device so that it can be opened again."""

    @classmethod  # noqa: B027
    def require_readable_state(cls, spec: DeviceSpec) -> None:
        """Raises if it cannot open what it keeps in the state folder. The line may be running."""

    @classmethod
    def attached(cls, options: dict[str, Any]) -> list[dict[str, str]]:
        """The devices that this driver can find, each with the options that would choose it."""
        return []


def options_of(spec: DeviceSpec, kind: type[OwnOptions]) -> OwnOptions:
    return msgspec.convert(spec.options, kind)


def library(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        remedy = f'in the folder of sorter\'s source, run: pip install ".[{extra}]"'
        remedy += f", or on a line's PC: sudo deploy/install.sh --extras {extra}"
        raise DeviceError(f"{module} cannot be imported ({error})", remedy) from None
