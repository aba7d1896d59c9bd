"""Reduces a push-broom camera's lines to one item's spectrum, a line at a time."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from sorter.core.formats import columns, group_px
from sorter.core.reasons import Reason
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.opencv import cv2
from sorter.sensing.pixels import counts
from sorter.sensing.references import Correction

PROBES = 12  # evenly spaced lit bands, whose mean reflectance tells item from belt and glare
NARROWEST = 0.2  # of the smallest item's length; less is dirt
MOST_DEAD = 4  # columns in a row
MOST_GLARE = 0.5  # of an item's pixels
MAX_SPECTRA = 1024  # of one item, to be classified; with more, neighbours in a line are averaged


class Scan(Struct, frozen=True, kw_only=True):
    wavelengths_nm: tuple[float, ...]  # of each row, rising or falling
    lanes: tuple[int, ...] = (0,)  # in equal strips, from the left
    mm_per_px: float = 1.0
    min_length_mm: float = 10.0
    belt_reflectance: tuple[float, float] = (-1.0, 0.1)  # like the next, as a share of the white's
    glare_above: float = 1.5

    def strip(self, lane: int, width_px: int, pixel_format: str) -> slice:
        group, index = group_px(pixel_format), self.lanes.index(lane)
        left, right = (width_px * n // len(self.lanes) // group * group for n in (index, index + 1))
        return slice(left, right)


class Strip:
    """One lane's columns, with their own references."""

    def __init__(self, scan: Scan, pixel_format: str, correction: Correction, lane: int) -> None:
        self._scan, self._format = scan, pixel_format
        own = scan.strip(lane, correction.dark.shape[1], pixel_format)
        self._raw = columns(pixel_format, own.start, own.stop)
        self._dark, self._gain = correction.dark[:, own], correction.gain[:, own]
        self._alive = correction.alive[:, own].astype(np.float32)
        lit = correction.lit
        self._probes = lit[np.linspace(0, len(lit) - 1, PROBES).round().astype(int)]
        self._probe_dark = self._dark[self._probes]
        probed = self._alive[self._probes].sum(0)
        self._probe_gain, self._usable = (
            self._gain[self._probes] / np.maximum(probed, 1),
            probed > 0,
        )
        # A few dead columns must not cut an item in two, so they follow their neighbours.
        live, places = np.flatnonzero(self._usable), np.arange(len(probed))
        after = np.searchsorted(live, places)
        self._like = places
        if live.size:
            right, left = live[np.minimum(after, live.size - 1)], live[np.maximum(after - 1, 0)]
            bridged = (left < places) & (places < right) & (right - left <= MOST_DEAD + 1)
            self._like = np.where(bridged, left, places)
        self._full = correction.response.full_scale
        hot = correction.hot[:, own]
        self._sound = np.where(hot, 0, 0xFFFF).astype(np.uint16) if hot.any() else None

    def belt(self, lines: Sequence[Pixels]) -> float:
        return float(self._levels(lines)[:, self._usable].mean()) if self._usable.any() else 0.0

    def spectrum(self, lines: Sequence[Pixels]) -> Floats | Reason:
        """The mean over the item's pixels, but for glare and those next to the belt."""
        scan, levels = self._scan, self._levels(lines)
        inner = _inner(self._item(levels))
        good = (inner & (levels <= scan.glare_above)).astype(np.uint16)
        total, line = np.zeros(self._dark.shape, np.float32), np.empty(self._dark.shape, np.uint16)
        for raw, wanted in zip(lines, good, strict=True):
            # One read of the ring's cold memory; the rest works on the copy, in the cache.
            np.multiply(counts(raw[:, self._raw], self._format), wanted, out=line)
            sound = line if self._sound is None else line & self._sound
            if sound.max() >= self._full:
                wanted *= sound.max(0) < self._full
                line *= wanted
            cv2.accumulate(line, total)
        seen, used = inner.sum(0), good.sum(0, np.float32)
        if isinstance(part := self._columns(seen > 0), Reason):
            return part
        used = used[part]
        if used.sum() <= MOST_GLARE * seen[part].sum():
            return Reason.SATURATED
        shares = (total[:, part] - self._dark[:, part] * used) * self._gain[:, part]
        weights = self._alive[:, part] @ used
        mean: Floats = np.divide(
            shares.sum(1), weights, out=np.full_like(weights, np.nan), where=weights > 0
        )
        return mean

    def pixels(self, lines: Sequence[Pixels]) -> Floats | Reason:
        """A row for each of the item's pixels, but for glare and those next to the belt."""
        levels = self._levels(lines)
        item = self._item(levels)
        if isinstance(part := self._columns(_inner(item).sum(0) > 0), Reason):
            return part
        item[:, : max(part.start - 1, 0)] = item[:, part.stop + 1 :] = False
        # A dark spot can look like belt, so all between the item's two edges counts.
        item = np.maximum.accumulate(item, 1) & np.maximum.accumulate(item[:, ::-1], 1)[:, ::-1]
        good = _inner(item) & (levels <= self._scan.glare_above) & self._usable
        together = max(-(-int(good.sum()) // MAX_SPECTRA), 1)
        rows = []
        for raw, wanted in zip(lines, good, strict=True):
            line = counts(raw[:, self._raw], self._format)
            wanted &= (line if self._sound is None else line & self._sound).max(0) < self._full
            own = np.flatnonzero(wanted)
            if own.size:
                shares = (line[:, own] - self._dark[:, own]) * self._gain[:, own]
                runs = max(len(own) // together, 1)
                starts = np.arange(runs) * len(own) // runs
                with np.errstate(invalid="ignore"):  # a band with no live pixel is NaN
                    weights = np.add.reduceat(self._alive[:, own], starts, 1)
                    rows.append((np.add.reduceat(shares, starts, 1) / weights).T)
        if not rows:
            return Reason.SATURATED
        every: Floats = np.concatenate(rows)
        spread = np.linspace(0, len(every) - 1, min(len(every), MAX_SPECTRA))
        return np.asarray(every[spread.round().astype(int)])

    def _item(self, levels: Floats) -> Pixels:
        low, high = self._scan.belt_reflectance
        item: Pixels = (((levels < low) | (levels > high)) & self._usable)[:, self._like]
        return item

    def _columns(self, seen: Pixels) -> slice | Reason:
        """Of the one object in the lane."""
        scan = self._scan
        edges = np.flatnonzero(np.diff(seen, prepend=False, append=False)).reshape(-1, 2)
        objects = edges[np.diff(edges)[:, 0] * scan.mm_per_px >= NARROWEST * scan.min_length_mm]
        if len(objects) != 1:
            return Reason.TWO_OBJECTS if len(objects) else Reason.DOUBTFUL_MATCH
        return slice(*objects[0])

    def _levels(self, lines: Sequence[Pixels]) -> Floats:
        """A row for each line."""
        probed = counts(
            np.concatenate([raw[self._probes, self._raw] for raw in lines]), self._format
        )
        light = probed.reshape(len(lines), PROBES, -1) - self._probe_dark
        levels: Floats = np.einsum("lbp,bp->lp", light, self._probe_gain)
        return levels


def _inner(item: Pixels) -> Pixels:
    inner = np.zeros_like(item)
    inner[:, 1:-1] = item[:, :-2] & item[:, 1:-1] & item[:, 2:]
    return inner
