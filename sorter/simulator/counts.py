"""The raw counts of simulated spectrometers and line cameras, which need references."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval

from sorter.core.commands import Shade
from sorter.core.formats import FORMATS, columns
from sorter.core.units import MS
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.pixels import packed
from sorter.sensing.references import Correction, Response
from sorter.simulator.covers import in_the_way
from sorter.simulator.faults import chance
from sorter.simulator.feeder import Body
from sorter.simulator.instruments import Instrument
from sorter.simulator.signals import WIDEST_SHARE, Spectra
from sorter.simulator.stock import Stock
from sorter.simulator.world import World

WHITE_LEVEL = 0.8  # of full scale
OFFSET = 0.02
BELT = 0.04  # under a line camera, as a share of the white
SPOTTED = 1 / 3  # of the items
SPOT_SHARES = 0.05, 0.3  # of such an item's area
GOLDEN = 0.618034


class Counts(Spectra):
    """With a lamp's shape, an offset, masked pixels and nonlinearity. Covers show no noise."""

    def __init__(
        self, world: World, instrument: Instrument, stock: Stock, at_nm: Floats, response: Response
    ) -> None:
        super().__init__(world, instrument, stock, at_nm)
        self.response, full = response, response.full_scale
        self._full = full
        place = np.linspace(-1, 1, len(at_nm))
        self._lamp: Floats = WHITE_LEVEL * full * (1 - 0.5 * (place - 0.2) ** 2)
        self._lamp[list(response.dark_pixels)] = 0
        self._offset: Floats = OFFSET * full + np.arange(len(at_nm)) * 7 % 5
        self._given = np.linspace(0, 1.1 * full, 64)
        self._linear = self._given / polyval(self._given, response.nonlinearity or 1.0)
        self._values = self.blank.copy()
        self.blank = self._counts(self._shares(self._values))

    def draw(self, spectrum: Pixels, turn: int, only: Body | None = None) -> None:
        super().draw(self._values, turn, only)
        spectrum[:] = self._counts(self._covered(self._shares(self._values), turn))

    def correction(self) -> Correction:
        """What any sound pair of references gives."""
        assert self.response
        dark, white = (self._reference(shade).astype(np.float64) for shade in ("dark", "white"))
        return Correction(self.response, dark, white)

    def _shares(self, values: Floats) -> Floats:
        policy = self._instrument.spec.policy
        dark, white = policy.dark_reflectance, policy.white_reflectance
        return (values - dark) / (white - dark)

    def _reference(self, shade: Shade) -> Pixels:
        return self._counts(float(shade == "white"))

    def _covered(self, share: Any, turn: int) -> Any:
        instrument = self._instrument
        time_ns, move_ns = instrument.start_ns(turn) or 0, self._world.line.plant.move_ms * MS
        tile, shutter = (
            in_the_way(self._world.covers, name, time_ns, move_ns) for name in ("tile", "shutter")
        )
        if not (tile or shutter):
            return share
        return (1.0 if tile == 1 else share + tile * (1 - share)) * (1 - shutter)

    def _counts(self, share: Floats | float) -> Pixels:
        assert self.response
        light = self._lamp * share * self.brightness
        if self.response.nonlinearity:
            light = np.interp(light, self._linear, self._given)
        counts: Pixels = np.clip(light + self._offset, 0, self._full).round()
        return counts.astype(np.uint16)


class Lines(Counts):
    """Each item is a card with its spectrum all over, but for one spot of glare.

    It has no noise, of which a mean over hundreds of pixels would keep next to none. Where pixels
    are classified, some items have a streak of another class, from end to end.
    """

    def __init__(self, world: World, instrument: Instrument, stock: Stock) -> None:
        scan, frame = instrument.spec.scan, instrument.spec.frame
        assert scan and frame
        response = Response((1 << FORMATS[frame.pixel_format].bits) - 1)
        super().__init__(world, instrument, stock, np.array(scan.wavelengths_nm), response)
        self._scan, self._frame = scan, frame
        across = 1 - 0.2 * np.linspace(-1, 1, frame.width_px) ** 2
        self._lamps = np.outer(self._lamp, across).astype(np.float32)
        # In fractions of a count, so that rounding averages out over an item's pixels.
        dither = np.arange(frame.width_px) * GOLDEN % 1
        self._offsets = (self._offset[:, None] + dither).astype(np.float32)
        data, self._rows_by_class = stock.supplies["spectrum"].data, dict[object, list[int]]()
        if data.classes and world.plan.whole(instrument.spec.station):
            for row, label in enumerate(data.labels or ()):
                self._rows_by_class.setdefault(label, []).append(row)
        self._even = lru_cache(maxsize=4)(self._make_even)
        self._card = lru_cache(maxsize=4 * len(scan.lanes))(self._make_card)
        self.blank = self._even(BELT, 1.0)

    def draw(self, line: Pixels, turn: int, only: Body | None = None) -> None:
        shown = self._covered(BELT, turn)
        line[:] = self._even(shown, self.brightness)
        low, high = self._instrument.spot(self._instrument.start_ns(turn) or 0)
        seen = [b for lane in self._scan.lanes for b in self._world.between(lane, low, high)]
        for body in ([only] if only else seen) if shown == BELT else ():
            part, card = self._card(body, self._share(body, low, high), self.brightness)
            line[:, part] = card

    def spot(self, item: int) -> tuple[int, float] | None:
        """The data's row that an item's streak shows, and its share of the area."""
        luck = [chance(self._instrument.key, item, 6, n) for n in range(4)]
        if len(self._rows_by_class) < 2 or luck[0] >= SPOTTED:
            return None
        labels = self._stock.supplies["spectrum"].data.labels
        assert labels
        own = labels[self._stock.row("spectrum", item)]
        others = [rows for label, rows in self._rows_by_class.items() if label != own]
        rows, (least, most) = others[int(luck[1] * len(others))], SPOT_SHARES
        return rows[int(luck[2] * len(rows))], least + luck[3] * (most - least)

    def _make_even(self, share: float, brightness: float) -> Pixels:
        return packed(self._patch(share * brightness), self._frame.pixel_format)

    def _make_card(self, body: Body, covered: float, brightness: float) -> tuple[slice, Pixels]:
        scan, name = self._scan, self._frame.pixel_format
        strip = scan.strip(body.lane, self._frame.width_px, name)
        room = strip.stop - strip.start
        width = int(min((body.trail - body.lead) / scan.mm_per_px, WIDEST_SHARE * room)) & ~3
        left = strip.start + (int((room - width) * (0.5 + 0.4 * body.across)) & ~3)
        own = np.repeat(self._shares(self._own(body))[:, None], width, 1)
        if spot := self.spot(body.number):
            row, area = spot
            own[:, width // 2 :][:, : round(area * width)] = self._shares(self._row(row))[:, None]
        share = brightness * (BELT + covered * (own - BELT))
        counts = self._patch(share, slice(left, left + width))
        counts[:, width // 3 : width // 3 + width // 20] = self._full
        return columns(name, left, left + width), packed(counts, name)

    def _reference(self, shade: Shade) -> Pixels:
        return self._patch(float(shade == "white"))

    def _patch(self, share: Floats | float, part: slice = slice(None)) -> Pixels:
        light = self._lamps[:, part] * np.asarray(share, np.float32) + self._offsets[:, part]
        counts: Pixels = np.clip(light, 0, self._full).astype(np.uint16)
        return counts
