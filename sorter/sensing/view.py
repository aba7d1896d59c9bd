"""A camera's view of the belt: where a pixel lies along it and across it."""

from msgspec import Struct

from sorter.core.units import Mm

Box = tuple[int, int, int, int]  # left, top, right, bottom
# Rows and columns of the red and the blue pixel in each 2 x 2 cell.
BAYER_CELLS = {
    "BayerRG8": ((0, 0), (1, 1)),
    "BayerGR8": ((0, 1), (1, 0)),
    "BayerGB8": ((1, 0), (0, 1)),
    "BayerBG8": ((1, 1), (0, 0)),
}


class View(Struct, frozen=True, kw_only=True):
    width_px: int
    height_px: int
    pixel_format: str
    mm_per_px: float
    travel: str
    lanes: tuple[int, ...]  # in equal strips, from the top or the left of the frame
    belt_rgb: tuple[int, ...]
    contrast: int
    min_length_mm: Mm

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.height_px, self.width_px, 3)[: 3 if self.pixel_format == "RGB8" else 2]

    @property
    def sideways(self) -> bool:
        return self.travel in ("right", "left")

    @property
    def lane_width_mm(self) -> Mm:
        return self._sizes_px()[1] / len(self.lanes) * self.mm_per_px

    def box(self, lane: int, along: tuple[Mm, Mm], across: tuple[Mm, Mm]) -> Box:
        """The pixels of a patch of belt, which may reach outside the frame.

        `along` is downstream of the middle of the view, `across` from the middle of the lane.
        """
        along_0, across_0, scale = *self._origin_px(lane), self._scale()
        a, b = sorted(round(along_0 + mm / scale) for mm in along)
        c, d = (round(across_0 + mm / self.mm_per_px) for mm in across)
        return (a, c, b, d) if self.sideways else (c, a, d, b)

    def place(self, lane: int, box: Box) -> tuple[tuple[Mm, Mm], tuple[Mm, Mm]]:
        """The inverse of `box`."""
        a, c, b, d = box if self.sideways else (box[1], box[0], box[3], box[2])
        along_0, across_0, scale = *self._origin_px(lane), self._scale()
        back, front = sorted(((a - along_0) * scale, (b - along_0) * scale))
        return (back, front), ((c - across_0) * self.mm_per_px, (d - across_0) * self.mm_per_px)

    def clip(self, box: Box) -> Box:
        width, height = self.width_px, self.height_px
        left, top = min(max(box[0], 0), width), min(max(box[1], 0), height)
        return left, top, min(max(box[2], left), width), min(max(box[3], top), height)

    def _sizes_px(self) -> tuple[int, int]:
        sizes = self.width_px, self.height_px
        return sizes if self.sideways else (sizes[1], sizes[0])

    def _origin_px(self, lane: int) -> tuple[float, float]:
        along, across = self._sizes_px()
        return along / 2, across * (self.lanes.index(lane) + 0.5) / len(self.lanes)

    def _scale(self) -> float:
        return self.mm_per_px if self.travel in ("right", "down") else -self.mm_per_px
