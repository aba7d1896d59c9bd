"""A camera's view of the belt: where a pixel lies along it and across it."""

from msgspec import Struct

from sorter.core.units import Mm

Box = tuple[int, int, int, int]  # left, top, right, bottom
Setting = int | float | str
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
    lanes: tuple[int, ...]
    # Of each lane, across the belt. With none, equal strips from the top or the left of the frame.
    lane_edges_px: tuple[tuple[int, int], ...] = ()
    belt_rgb: tuple[int, ...]
    background: str = ""  # a picture of the empty belt, used in place of `belt_rgb`
    settings: tuple[tuple[str, Setting], ...] = ()  # those that the picture must be taken with
    white_balance: tuple[float, ...] = ()
    by_threshold: bool = False  # an item is what is lighter than its surroundings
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
        """Of the narrowest."""
        return min(high - low for low, high in map(self.strip_px, self.lanes)) * self.mm_per_px

    def strip_px(self, lane: int) -> tuple[float, float]:
        """A lane's edges: rows if items travel sideways, or else columns."""
        index = self.lanes.index(lane)
        if self.lane_edges_px:
            return self.lane_edges_px[index]
        width = self.sizes_px()[1] / len(self.lanes)
        return index * width, (index + 1) * width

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

    def sizes_px(self) -> tuple[int, int]:
        """Along the belt and across it."""
        sizes = self.width_px, self.height_px
        return sizes if self.sideways else (sizes[1], sizes[0])

    def _origin_px(self, lane: int) -> tuple[float, float]:
        return self.sizes_px()[0] / 2, sum(self.strip_px(lane)) / 2

    def _scale(self) -> float:
        return self.mm_per_px if self.travel in ("right", "down") else -self.mm_per_px
