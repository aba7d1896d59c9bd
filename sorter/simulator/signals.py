"""The frames and spectra that simulated devices deliver."""

from functools import lru_cache

import cv2
import numpy as np

from sorter.core.formats import columns, group_px
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.pixels import eight_bit, from_eight_bit
from sorter.sensing.references import Correction, Response
from sorter.sensing.scaling import resample
from sorter.sensing.view import BAYER_CELLS, Box, View
from sorter.simulator.feeder import Body
from sorter.simulator.instruments import Instrument
from sorter.simulator.stock import Stock
from sorter.simulator.world import World

BELT_NOISE = 4
DIMMED_LEVELS = 7.3  # of the belt: enough to warn of, and too few for it to pass for an item
WIDEST_SHARE = 0.85  # of a lane
NOISE_ROWS = 61
KEPT_CARDS = 64
GREY_CARD = np.full((2, 2, 3), (172, 170, 166), np.uint8)  # in a slightly warm light

Area = tuple[slice, slice]


def to_raw(rgb: Pixels, pixel_format: str) -> Pixels:
    if pixel_format == "RGB8":
        return rgb
    if pixel_format == "Mono8":
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    raw = cv2.extractChannel(rgb, 1)
    for (row, column), channel in zip(BAYER_CELLS[pixel_format], (0, 2), strict=True):
        raw[row::2, column::2] = rgb[row::2, column::2, channel]
    return raw


class Painter:
    """Lays each item's photo on the belt as a card, background and all."""

    def __init__(self, world: World, instrument: Instrument, stock: Stock) -> None:
        assert instrument.spec.view and instrument.spec.frame
        self._world, self._instrument, self._stock = world, instrument, stock
        self._view: View = instrument.spec.view
        view = self._view
        noise = np.random.default_rng(0).integers(-BELT_NOISE, BELT_NOISE + 1, (64, 64, 3))
        patch = to_raw(np.clip(noise + view.belt_rgb, 0, 255).astype(np.uint8), view.pixel_format)
        repeats = (view.height_px // 64 + 1, view.width_px // 64 + 1, 1)[: patch.ndim]
        self._belt: Pixels = np.tile(patch, repeats)[: view.height_px, : view.width_px].copy()
        self._format = instrument.spec.frame.pixel_format
        self._group = max(group_px(self._format), 2)  # keeps Bayer cells and packed bytes whole
        self.brightness = 1.0  # by how the device was set, against the station file
        self._lit_belt = lru_cache(maxsize=2)(lambda brightness: self._lit(self._belt, brightness))
        self.blank: Pixels = self._lit_belt(1.0)
        self._card = lru_cache(maxsize=KEPT_CARDS)(self._make_card)
        self._painted: dict[int, tuple[float, list[Area]]] = {}
        if (length_mm := world.line.min_length_mm) == world.line.max_length_mm:
            for row in stock.supplies["photo"].rows[:KEPT_CARDS]:  # or the first frames would lag
                self._card(row, round(length_mm, 6), 1.0)

    def draw(self, frame: Pixels, turn: int, only: Body | None = None) -> None:
        """`frame` is a copy of `blank`, and may have been drawn on before."""
        lamp = self.brightness * self._dimmed("fading-lamp", turn)
        view, instrument, belt = self._view, self._instrument, self._lit_belt(lamp)
        brightness, areas = self._painted.get(frame.ctypes.data, (1.0, []))
        for area in areas if brightness == lamp else [np.s_[:, :]]:
            frame[area] = belt[area]
        areas = []
        self._painted[frame.ctypes.data] = lamp, areas
        middle = instrument.middle(turn)
        span = middle - instrument.extent_mm / 2, middle + instrument.extent_mm / 2
        bodies = [only] if only else [b for n in view.lanes for b in self._world.between(n, *span)]
        for body in bodies:
            for lead, trail in body.pieces:
                row = None if body.grey else self._stock.row("photo", body.number)
                card, width_px, half_width = self._card(row, round(trail - lead, 6), lamp)
                centre = body.across * min(view.lane_width_mm * 0.48 - half_width, 10.0)
                across = centre - half_width, centre + half_width
                left, top, _, _ = view.box(body.lane, (middle - trail, middle - lead), across)
                left, top = left - left % self._group, top & ~1
                box = view.clip((left, top, left + width_px, top + len(card)))
                if box[0] < box[2] and box[1] < box[3]:
                    areas.append(self._area(box, 0, 0))
                    frame[areas[-1]] = card[self._area(box, left, top)]
        share = self._dimmed("dirty-lens", turn)
        for area in self._smears() if share < 1 else ():
            frame[area] = self._lit(eight_bit(frame[area], self._format), share)
            areas.append(area)

    def _dimmed(self, fault: str, turn: int) -> float:
        """The share of the light that it leaves."""
        start_ns = self._instrument.start_ns(turn) or 0
        if not self._world.troubles.struck(fault, start_ns, start_ns):
            return 1.0
        return 1 - DIMMED_LEVELS / (int(self._belt[:8, :8].max()) - BELT_NOISE)

    def _smears(self) -> list[Area]:
        """Across the belt, and half as long as the smallest item."""
        view = self._view
        long = 4 * round(view.min_length_mm / view.mm_per_px / 8)
        boxes = (
            (at, 0, at + long, view.height_px)
            if view.sideways
            else (0, at, view.width_px, at + long)
            for at in range(0, view.sizes_px()[0], 4 * long)
        )
        return [self._area(view.clip(box), 0, 0) for box in boxes]

    def _area(self, box: Box, left: int, top: int) -> Area:
        return slice(box[1] - top, box[3] - top), columns(
            self._format, box[0] - left, box[2] - left
        )

    def _lit(self, plain: Pixels, brightness: float) -> Pixels:
        lit = plain if brightness == 1 else cv2.convertScaleAbs(plain, alpha=brightness)
        return from_eight_bit(lit, self._format)

    def _make_card(
        self, row: int | None, length_mm: float, brightness: float
    ) -> tuple[Pixels, int, float]:
        view, photo = self._view, GREY_CARD if row is None else self._stock.photo(row)
        aspect = (photo.shape[0] / photo.shape[1]) ** (1 if view.sideways else -1)
        width_mm = min(length_mm * min(max(aspect, 0.5), 1.5), view.lane_width_mm * WIDEST_SHARE)
        along, across = (max(round(mm / view.mm_per_px), 2) for mm in (length_mm, width_mm))
        size = (along, across) if view.sideways else (across, along)
        size = size[0] + -size[0] % group_px(self._format), size[1]
        method = cv2.INTER_AREA if size[0] < photo.shape[1] else cv2.INTER_CUBIC
        plain = to_raw(cv2.resize(photo, size, interpolation=method), view.pixel_format)
        return self._lit(plain, brightness), size[0], width_mm / 2


class Spectra:
    """An item's row of the data set plus noise, mixed with the belt where the spot overlaps it."""

    response: Response | None = None
    brightness = 1.0

    def __init__(
        self, world: World, instrument: Instrument, stock: Stock, at_nm: Floats | None = None
    ) -> None:
        """`at_nm` are the device's wavelengths, if it cannot have the data's."""
        self._world, self._instrument, self._stock = world, instrument, stock
        data = stock.supplies["spectrum"].data
        assert data.wavelengths_nm is not None and data.spectra is not None
        self.wavelengths_nm: Floats = data.wavelengths_nm if at_nm is None else at_nm
        self._row = lru_cache(maxsize=256)(
            lambda row: resample(*data.spectrum(row), self.wavelengths_nm)
        )
        sample, bands = np.asarray(data.spectra[:200], np.float32), len(self.wavelengths_nm)
        self._bare: Floats = np.full(bands, sample.min() / 2, np.float32)
        self.blank: Pixels = self._bare
        # A third of the noise that the data's own instrument left in it.
        level = np.median(np.abs(np.diff(sample, min(2, sample.shape[1] - 1)))) / 5
        noise = np.random.default_rng(0).normal(0, level, (NOISE_ROWS, bands))
        self._noise = noise.astype(np.float32)

    def draw(self, spectrum: Pixels, turn: int, only: Body | None = None) -> None:
        instrument = self._instrument
        low, high = instrument.spot(instrument.start_ns(turn) or 0)
        clean = self._bare
        for body in [only] if only else self._world.between(instrument.spec.lanes[0], low, high):
            own, share = self._own(body), self._share(body, low, high)
            clean = own if share == 1 else clean + np.float32(share) * (own - self._bare)
        np.add(clean, self._noise[turn % NOISE_ROWS], out=spectrum)

    def correction(self) -> Correction | None:
        return None

    def _own(self, body: Body) -> Floats:
        return self._row(self._stock.row("spectrum", body.number))

    @staticmethod
    def _share(body: Body, low: float, high: float) -> float:
        covered = sum(max(min(trail, high) - max(lead, low), 0) for lead, trail in body.pieces)
        return 1.0 if covered > 0.9999 * (high - low) else covered / (high - low)
