"""Dark and white references: what makes a good one, and the reflectance that they give.

Arrays have a row for each band; a push-broom camera's also have a column for each pixel.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.polynomial.polynomial import polyval

from sorter.sensing.arrays import Floats, Pixels

FEWEST_READINGS = 3
LIT = 0.2  # of the brightest band; checks look only at bands with this much light
UNLIT_COLUMN = 0.1  # of the well-lit ones; the tile or the lamp does not reach it
UNSTEADY = 0.02  # of the level, between the readings of one reference
DIMMEST_WHITE = 0.1  # of full scale
BRIGHTEST_DARK = 0.25
LEAK = 0.01  # of the white's light, in the dark
OTHER_COLOUR = 0.06
OTHER_LEVEL = 0.3
PARTS = 12  # that bands and pixels are averaged into, to compare two whites above their noise


class Response(Struct, frozen=True):
    """How a detector turns light into counts."""

    full_scale: float  # a pixel that reads this much is saturated
    dark_pixels: tuple[int, ...] = ()  # masked ones, which give the electric dark
    nonlinearity: tuple[float, ...] = ()  # counts are divided by this polynomial; constant first

    def linear(self, counts: Pixels) -> Floats:
        """Of one spectrum, or of one in each row."""
        light: Floats = counts.astype(np.float64)
        if self.dark_pixels:
            light -= light[..., self.dark_pixels].mean(-1, keepdims=True)
        if self.nonlinearity:
            light /= polyval(light, self.nonlinearity)
        return light


class Policy(Struct, frozen=True):
    max_age_min: float = 480.0
    max_dark_age_min: float = 1440.0
    max_drift_percent: float = 10.0
    white_reflectance: float = 1.0
    dark_reflectance: float = 0.0
    absorbance: bool = False

    def reflectance(self, shares: Floats) -> Floats:
        return self.dark_reflectance + shares * (self.white_reflectance - self.dark_reflectance)


class RefusedError(Exception):
    """Says why readings make no reference."""


class Correction:
    """Reflectance, as a share of the white's, is (linear counts - `dark`) x `gain`."""

    def __init__(self, response: Response, dark: Floats, white: Floats) -> None:
        """From the mean counts of each."""
        self.response = response
        self.dark = response.linear(dark).astype(np.float32)
        light = (response.linear(white) - self.dark).astype(np.float32)
        self.hot = dark >= response.full_scale
        self.alive = (light > 0) & ~self.hot
        self.alive[list(response.dark_pixels)] = False
        if light.ndim == 2:
            across = light.mean(0)
            self.alive &= across > UNLIT_COLUMN * np.percentile(across, 90)
        self.light = light * self.alive
        self.gain = np.divide(1, light, out=np.zeros_like(light), where=self.alive)
        by_band = self.light.reshape(len(light), -1).mean(1)
        self.lit = np.flatnonzero(by_band > LIT * by_band.max())

    def spectra(self, counts: Pixels) -> Floats:
        """Of a spectrometer's readings, one in each row."""
        shares: Floats = (self.response.linear(counts) - self.dark) * self.gain
        return shares

    def saturated(self, counts: Pixels) -> Pixels:
        return np.asarray(((counts >= self.response.full_scale) & ~self.hot).any(-1))


def averaged(readings: Sequence[Pixels], response: Response) -> Floats:
    readings = [each for each in readings if np.isfinite(each).all()]
    if len(readings) < FEWEST_READINGS:
        raise RefusedError(f"only {len(readings)} readings came, and it takes {FEWEST_READINGS}")
    total, levels = np.zeros(readings[0].shape), []
    for counts in readings:
        total += counts
        levels.append(_parts(counts.sum(0) / len(counts)) if counts.ndim == 2 else counts.mean())
    usual = np.median(levels, 0)
    allowed = UNSTEADY * np.maximum(usual, DIMMEST_WHITE * response.full_scale)
    if np.any(np.abs(levels - usual) > allowed):
        raise RefusedError("the light changed while it was taken: product passed, or a cover moved")
    return total / len(readings)


def require_dark(dark: Floats, white: Floats | None, response: Response) -> None:
    low, high = np.percentile(dark, (1, 99))
    leak, full = 0.0, response.full_scale
    if white is not None and (lamp := (white - dark).ravel()).std() > 0.01 * full:
        # Stray light has the lamp's shape, which a detector's own offsets have not.
        leak = np.cov(lamp, dark.ravel())[0, 1] / lamp.var()
    like_white = white is not None and np.percentile(white - dark, 99) < DIMMEST_WHITE * full
    if high - low > BRIGHTEST_DARK * full or leak > LEAK or like_white:
        raise RefusedError("the dark reference is not dark: close the shutter, or cap the optics")


def require_white(new: Correction, white: Floats, earlier: Sequence[Correction]) -> None:
    """It must be like one of the `earlier` whites, of which the last comes last."""
    full = new.response.full_scale
    if np.any((white >= full) & ~new.hot):
        raise RefusedError("the white reference is saturated: shorten the integration time")
    if np.percentile(new.light, 99) < DIMMEST_WHITE * full:
        raise RefusedError(
            f"the white reference is under {DIMMEST_WHITE:.0%} of full scale: check the tile, "
            "the lamp and the integration time"
        )
    found = [compared(new, each) for each in earlier]
    if found and not any(alike for _, alike in found):
        raise RefusedError(
            f"the white reference is unlike the last one ({found[-1][0]:.0%} of its light, or "
            "another colour), so it was taken on product or the lamp is failing. After a change of "
            "lamp or tile, use `sorter commission reference --afresh`"
        )


def compared(new: Correction, before: Correction) -> tuple[float, bool]:
    """One white's light as a share of another's, and whether the two are alike."""
    if not len(before.lit):
        return 0.0, False
    now, then = _parts(new.light[before.lit]), _parts(before.light[before.lit])
    seen = then > LIT * then.max()
    ratio = now[seen] / then[seen]
    level = float(np.median(ratio))
    same_colour = np.abs(ratio - level).max() <= OTHER_COLOUR * level
    return level, bool(abs(level - 1) <= OTHER_LEVEL and same_colour)


def _parts(values: Floats) -> Floats:
    for axis, size in enumerate(values.shape):
        starts = np.linspace(0, size, min(PARTS, size), endpoint=False).astype(int)
        values = np.add.reduceat(values, starts, axis)
        values = np.moveaxis(np.moveaxis(values, axis, -1) / np.diff([*starts, size]), -1, axis)
    return values
