"""The pixel formats that cameras deliver, under their GenICam names."""

from typing import Literal, NamedTuple


class Format(NamedTuple):
    plain: str  # the format that it is developed from
    bits: int
    packing: Literal["", "p", "Packed"] = ""


_DEPTHS: tuple[tuple[int, Literal["", "p", "Packed"]], ...] = (
    (8, ""), (10, ""), (12, ""), (16, ""), (10, "p"), (12, "p"), (10, "Packed"), (12, "Packed"),
)  # fmt: skip
FORMATS = {
    f"{layout}{bits}{packing}": Format(f"{layout}8", bits, packing)
    for layout in ("Mono", "BayerRG", "BayerGR", "BayerGB", "BayerBG")
    for bits, packing in _DEPTHS
} | {"RGB8": Format("RGB8", 8), "BGR8": Format("RGB8", 8)}
FORMATS_IN_WORDS = (
    "RGB8, BGR8, or one of Mono, BayerRG, BayerGR, BayerGB and BayerBG followed by "
    "8, 10, 12, 16, 10p, 12p, 10Packed or 12Packed"
)


def group_px(name: str) -> int:
    """A row must be a multiple of this, to end on a whole byte."""
    _, bits, packing = FORMATS[name]
    return 4 if (bits, packing) == (10, "p") else 2 if packing else 1


def layout(name: str, width_px: int, height_px: int) -> tuple[tuple[int, ...], str]:
    """The shape and type of a frame as delivered. Packed rows are bytes."""
    plain, bits, packing = FORMATS[name]
    if packing:
        return (height_px, width_px * (bits if packing == "p" else 12) // 8), "uint8"
    return (height_px, width_px, 3)[: 2 + (plain == "RGB8")], "uint8" if bits == 8 else "uint16"


def columns(name: str, left_px: int, right_px: int) -> slice:
    """Those of a frame as delivered. Both edges must be multiples of `group_px`."""
    return slice(*(layout(name, edge, 1)[0][1] for edge in (left_px, right_px)))
