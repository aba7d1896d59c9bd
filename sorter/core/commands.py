"""Everything that the core can ask for."""

from typing import Literal

from msgspec import Struct

from sorter.core.readings import Window
from sorter.core.record import Record
from sorter.core.units import HostNs

Shade = Literal["dark", "white"]
SHADES: tuple[Shade, ...] = ("dark", "white")


class Infer(Struct, frozen=True, tag=True, gc=False):
    item: int
    job: int
    model: str  # its digest
    slots: tuple[tuple[str, int], ...]  # (device, generation) of each input
    deadline_ns: HostNs
    process: tuple[float, ...] = ()
    tile_px: int = 0
    pixels: bool = False


class SendVerdicts(Struct, frozen=True, tag=True, gc=False):
    """Neighbours in one lane, in belt order. The PLC takes all of them or none."""

    lane: int
    tags: tuple[int, ...]
    exit: int


class SetOutputs(Struct, frozen=True, tag=True, gc=False):
    permit: bool
    lamp: bool = False
    shutter: bool = False  # closed
    tile: bool = False  # in front of the spectral stations


class TakeReference(Struct, frozen=True, tag=True):
    """From the readings in a span that is past."""

    device: str
    shade: Shade
    start_ns: HostNs
    end_ns: HostNs


class Shutter(Struct, frozen=True, tag=True):
    """For a device that has one of its own."""

    device: str
    closed: bool


DeviceCommand = Window | TakeReference | Shutter
LinkCommand = SendVerdicts | SetOutputs
Command = DeviceCommand | Infer | LinkCommand | Record
