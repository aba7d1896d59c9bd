"""Compares the bare belt in one lane of a camera with how it first looked.

Light changes every patch alike. Dirt changes a few, in look after look, wherever the belt is. A
stain changes each only as it passes, and a streak changes a whole line of them.
"""

from collections import deque

import numpy as np

from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.background import DRIFT
from sorter.sensing.opencv import cv2
from sorter.sensing.patches import GRAIN, Patches
from sorter.sensing.signs import OpticsLimits, Sign, darker
from sorter.sensing.view import View

LOOKS, EXCEPTIONS = 16, 2  # a change must show in all but so many
FORGOTTEN_AFTER = 4 * LOOKS  # in which a patch was never bare
FEWEST_PATCHES = 8
# The yardstick waits for this share of the patches ever bare, or for so many looks at any one.
WANTED, PATIENCE = 0.9, 3 * LOOKS
LEAST_LEVELS = 3.0  # less may be the sensor's black level, or flare from the product
FINDER_SHARE = 0.5  # of the change at which the belt would pass for an item
GRAIN_LOST, LEAST_GRAIN = 0.4, 0.2  # as a share, and in levels
TINY = np.float32(0.05)  # keeps a ratio finite on a black belt
SPOT = np.ones((2, 2), np.uint8)  # the smallest, in patches
COLOURS = np.s_[..., :GRAIN]


class Clarity:
    def __init__(
        self, view: View, patches: Patches, limits: OpticsLimits, usual: Floats | None = None
    ) -> None:
        """`usual` is the yardstick: each patch's measures, or NaN if it was seldom bare."""
        self._view, self._patches, self._limits = view, patches, limits
        shape = *patches.shape, GRAIN + 1
        self.usual: Floats = np.full(shape, np.nan, np.float32) if usual is None else usual
        self._gains: deque[Floats] = deque(maxlen=LOOKS)  # of each look, against the yardstick
        self._seen = np.zeros((*shape, LOOKS), np.float32)  # in the yardstick's light
        self._latest = np.zeros(shape, np.float32)
        self._counts = np.zeros(patches.shape, np.int64)
        self._ages = np.full(patches.shape, FORGOTTEN_AFTER)

    @property
    def known(self) -> Pixels:
        return np.asarray(~np.isnan(self.usual[..., 0]))

    def add(self, measures: Floats, bare: Pixels) -> None:
        usual, known, look = self.usual, self.known, measures + TINY
        if known.any():
            if (shared := bare & known).sum() < FEWEST_PATCHES:
                return
            self._gains.append(_middle((look[shared] / usual[shared]).T))
            # Not by its own gain: between close items, all of a look's belt may be under one spot.
            look /= _middle(np.array(self._gains).T)
        self._ages += 1
        self._ages[bare], self._latest[bare] = 0, look[bare]
        # What a patch shares with its whole line is a streak on the belt, or the belt's edge.
        shares = np.where(self._ages[..., None] < LOOKS, self._latest / usual, np.nan)
        own = look / _middle(shares.swapaxes(1, 2))[:, None]
        nearest = np.clip(usual, np.minimum(look, own), np.maximum(look, own))
        lines, places = np.nonzero(bare)
        turns = self._counts[bare] % LOOKS
        self._seen[lines, places, :, turns] = np.where(known[..., None], nearest, look)[bare]
        self._counts += bare

    def review(self) -> tuple[Sign, Sign, bool]:
        """The signs of light and of dirt, and whether the yardstick has just been taken."""
        ripe = (self._counts >= LOOKS) & (self._ages < FORGOTTEN_AFTER)
        light = dirt = Sign()
        if len(self._gains) == LOOKS:
            level, gains = _middle(self.usual[self.known].T), np.sort(np.array(self._gains).T)
            light, dirt = self._light(level, gains), self._haze(level, gains)
        if ripe.sum() < FEWEST_PATCHES:
            return light, dirt, False
        ordered = np.sort(self._seen)
        low, middle, high = (ordered[..., n] for n in (EXCEPTIONS, LOOKS // 2, -1 - EXCEPTIONS))
        spread = (high - low)[COLOURS].max(-1)
        usual_spread = float(_middle(spread[ripe]))
        if self.known.any():
            spot = self._spot(ripe & self.known, low, high, middle, usual_spread)
            return light, max(dirt, spot), False
        # All at once: a patch that was added later might have dirt on it by then.
        steady = ripe & (spread <= max(2 * usual_spread, LEAST_LEVELS))  # no stain is passing
        wanted = WANTED * np.count_nonzero(self._counts) * (self._counts.max() < PATIENCE)
        if learned := int(steady.sum()) >= max(wanted, FEWEST_PATCHES):
            self.usual[steady] = middle[steady]
        return light, dirt, learned

    def _light(self, level: Floats, gains: Floats) -> Sign:
        if not self._limits.light_percent:
            return Sign()
        level, changes = level[COLOURS], gains[:GRAIN] - 1
        steady = np.abs(np.clip(0, changes[:, EXCEPTIONS], changes[:, -1 - EXCEPTIONS])) * level
        worst = int(steady.argmax())
        limit = float(self._allowed(level.max(), self._limits.light_percent))
        told = darker(changes[worst, LOOKS // 2] * level[worst] / level.max())
        return Sign(float(steady[worst]) / limit, f"the bare belt is {told} than at first")

    def _haze(self, level: Floats, gains: Floats) -> Sign:
        """Less light takes the grain down with it, and is no blur."""
        lost = 1 - gains[GRAIN] / min(gains[1, EXCEPTIONS], 1)
        limit = max(GRAIN_LOST, LEAST_GRAIN / level[GRAIN])
        if not self._limits.dirt_percent or lost[-1 - EXCEPTIONS] <= 0:
            return Sign()
        why = f"the picture is hazy: the belt has lost {lost[LOOKS // 2]:.0%} of its grain"
        return Sign(float(lost[-1 - EXCEPTIONS] / limit), why)

    def _spot(
        self, judged: Pixels, low: Floats, high: Floats, middle: Floats, spread: float
    ) -> Sign:
        if not self._limits.dirt_percent:
            return Sign()
        level = self.usual[COLOURS].max(-1)
        limit = np.maximum(self._allowed(level, self._limits.dirt_percent), spread / 2)
        signs = [Sign()]
        for way, beyond in (-1, self.usual - high), (1, low - self.usual):
            each = np.where(judged, beyond[COLOURS].max(-1) / limit, 0).astype(np.float32)
            spots = cv2.erode(each, SPOT, borderValue=(0,))
            line, place = divmod(int(spots.argmax()), spots.shape[1])
            if spots[line, place] > 0:
                change = (way * (middle - self.usual)[line, place, :GRAIN]).max() / level[
                    line, place
                ]
                x, y = self._patches.pixel(line, place)
                why = f"a spot at column {x}, row {y} is {darker(way * change)} than at first"
                signs.append(Sign(float(spots[line, place]), why))
        return max(signs)

    def _allowed(self, level: Floats, percent: float) -> Floats:
        """In levels. The warning must come before the finder takes the belt for an item."""
        view, allowed = self._view, level * percent / 100
        if not view.by_threshold:
            borne = np.maximum(view.contrast, DRIFT * level * bool(view.background))
            allowed = np.minimum(allowed, FINDER_SHARE * borne)
        return np.asarray(np.maximum(allowed, LEAST_LEVELS))


def _middle(values: Floats) -> Floats:
    """The median along the last axis, of those that are not NaN; NaN if all are."""
    ordered, count = np.sort(values), (~np.isnan(values)).sum(-1, keepdims=True)
    both = np.take_along_axis(ordered, np.concatenate([(count - 1) // 2, count // 2], -1), -1)
    return np.asarray(both.mean(-1))
