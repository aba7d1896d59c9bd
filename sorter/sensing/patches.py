"""Small patches spread over a camera's lane, and which of them show bare belt in a frame."""

import numpy as np

from sorter.core.formats import columns
from sorter.core.readings import Reading
from sorter.core.units import Mm
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.grid import sampled
from sorter.sensing.opencv import cv2
from sorter.sensing.pixels import eight_bit
from sorter.sensing.view import View

# Long enough along the belt that the blur of its motion leaves the grain across it alone.
ALONG_PX, ACROSS_PX = 16, 8
ALONG_SMALLEST, MOST_EACH_WAY = 8, 64
CLEARANCE = 0.2  # of an item's length, for its shadow and the error in its place
GRAIN = 3  # follows red, green and blue


class Patches:
    """Arrays have a row for each line of patches along the belt."""

    def __init__(self, view: View, pixel_format: str, lane: int) -> None:
        self._view, self._format, self._lane = view, pixel_format, lane
        (low, high), along_px = view.strip_px(lane), view.sizes_px()[0]
        smallest_px = view.min_length_mm / view.mm_per_px
        pitch = max(smallest_px / ALONG_SMALLEST, max(along_px, high - low) / MOST_EACH_WAY)
        # Fours keep Bayer cells and packed bytes whole.
        self._pitch = 4 * round(max(pitch, ALONG_PX) / 4)
        self._first = -4 * int(-low // 4)
        self.shape = max(int(high - self._first) // self._pitch, 0), along_px // self._pitch
        self._across_px = self._first + ACROSS_PX // 2 + self._pitch * np.arange(self.shape[0])
        self._along_px = ALONG_PX // 2 + self._pitch * np.arange(self.shape[1])
        places = [view.place(lane, (at, at, at, at))[0][0] for at in self._along_px.tolist()]
        self._along_mm = np.array(places)

    def pixel(self, line: int, index: int) -> tuple[int, int]:
        """A patch's column and row in the frame."""
        along, across = int(self._along_px[index]), int(self._across_px[line])
        return (along, across) if self._view.sideways else (across, along)

    def copied(self, raw: Pixels) -> Pixels:
        """Side by side, as a small frame in the same format."""
        pitch, sideways, name = self._pitch, self._view.sideways, self._format
        (rows, count), (top, left), (height, width) = (
            pair if sideways else pair[::-1]
            for pair in (self.shape, (self._first, 0), (ACROSS_PX, ALONG_PX))
        )
        own_pitch, own_width = columns(name, 0, pitch).stop, columns(name, 0, width).stop
        part = raw[top : top + rows * pitch, columns(name, left, left + count * pitch)]
        cells = part.reshape(rows, pitch, count, own_pitch, *raw.shape[2:])
        kept = cells[:, :height, :, :own_width].copy()
        return kept.reshape(rows * height, count * own_width, *raw.shape[2:])

    def measured(self, copied: Pixels) -> Floats:
        """Each patch's mean red, green and blue, and its grain: the mean step across the belt."""
        rgb: Floats = sampled(eight_bit(copied, self._format), self._view, 2).astype(np.float32)
        rgb = rgb if self._view.sideways else np.asarray(cv2.transpose(rgb))
        lines, count = self.shape
        streaks = cv2.resize(rgb, (count, len(rgb)), interpolation=cv2.INTER_AREA)
        streaks = streaks.reshape(lines, -1, count, 3)
        return np.dstack([streaks.mean(1), np.abs(np.diff(streaks[..., 1], axis=1)).mean(1)])

    def bare(
        self, expected: tuple[Mm, Mm] | None, gaps_mm: tuple[Mm, Mm], found: Reading | None
    ) -> Pixels:
        """Those in the gaps that the eye saw, and beside the item. The picture has no say in the
        gaps, so neither product nor dirt nor darkness can move them.
        """
        view, along = self._view, self._along_mm
        ends = [found.edges_mm] if found and found.edges_mm else []
        if expected:
            ends.append((expected[0] - expected[1] / 2, expected[0] + expected[1] / 2))
        if not ends:
            return np.zeros(self.shape, bool)
        backs, fronts = zip(*ends, strict=True)
        clear_mm = CLEARANCE * max(max(fronts) - min(backs), view.min_length_mm)
        clear_mm += ALONG_PX / 2 * view.mm_per_px
        # With no place to expect it at, it was found as the only object in its lane.
        behind, ahead = (max(gap - clear_mm, 0) if expected else np.inf for gap in gaps_mm)
        alone = (along > max(backs) - behind) & (along < min(fronts) + ahead)
        near = (along > min(backs) - clear_mm) & (along < max(fronts) + clear_mm)
        beside = np.zeros(len(self._across_px), bool)
        if found and found.box_px:
            low, high = found.box_px[view.sideways :: 2]
            clear_px = clear_mm / view.mm_per_px
            beside = (self._across_px < low - clear_px) | (self._across_px > high + clear_px)
        return np.asarray(alone & (beside[:, None] | ~near))
