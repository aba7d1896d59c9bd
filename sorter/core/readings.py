"""What the core asks of a station, and what it gets back."""

from msgspec import Struct

from sorter.core.units import HostNs, Mm

CAMERA_MEASURES = ("length_mm", "width_mm", "area_mm2", "hue_deg", "saturation", "brightness")


class Colour(Struct, frozen=True, gc=False):
    """The pixels within all three ranges, ends included. A falling hue range passes through 0."""

    name: str
    hue_deg: tuple[float, float] = (0.0, 360.0)
    saturation: tuple[float, float] = (0.0, 1.0)
    brightness: tuple[float, float] = (0.0, 1.0)

    @property
    def measure(self) -> str:
        return f"{self.name}_percent"


class Window(Struct, frozen=True, tag=True, gc=False):
    """Asks a device for one reduced reading that lies wholly within a span of time."""

    item: int
    station: str
    device: str
    lane: int
    attempt: int
    start_ns: HostNs
    end_ns: HostNs
    give_up_ns: HostNs
    # Cameras: the item's centre over time, in mm downstream of the middle of the view.
    # Empty where there is no belt, and then the item is whatever lies in the lane.
    track: tuple[tuple[HostNs, Mm], ...] = ()
    length_mm: Mm = 0.0
    photo_px: int = 0
    colours: tuple[Colour, ...] = ()  # of the item's own recipe, which may no longer be the line's
    # A span just before the item in which a spectral station saw bare belt.
    belt_ns: tuple[HostNs, HostNs] | None = None
    whole: bool = False  # the picture at its own scale, or each pixel's spectrum beside the mean
    gaps_mm: tuple[Mm, Mm] = (0.0, 0.0)  # of belt that the eye saw bare, behind it and ahead


class Reading(Struct, frozen=True, omit_defaults=True, gc=False):
    """A crop or a mean spectrum. The numbers themselves wait in a shared-memory slot."""

    device: str
    slot: int  # the generation that names the slot
    sequences: tuple[int, ...]  # the device's numbers for the frames or spectra used
    start_ns: HostNs  # widened by the device's timing tolerance
    end_ns: HostNs
    arrived_ns: HostNs
    box_px: tuple[int, int, int, int] | None = None  # left, top, right, bottom in the frame
    edges_mm: tuple[Mm, Mm] | None = None  # back and front, downstream of the middle of the view
    across_mm: Mm | None = None  # from the middle of the lane
    measures: dict[str, float] = {}
    reference_s: int = 0  # when its white reference was taken, in seconds since 1970
