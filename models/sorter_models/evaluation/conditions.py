"""Simulates other light, coal dust and water on a photo or a spectrum.

Both are turned into reflectance, so one set of formulas serves a pixel and a band. The constants
are typical values, not fitted to measurements.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from sorter.sensing.arrays import Floats, Pixels

USUAL_LX = 3000  # the data is taken to have had the trial's middle light
_SURFACE_CM2 = 50  # of a 40 mm lump
_DUST_CM2_PER_G = 111  # the shadow of 0.1 mm spheres of 1.35 g/cm3
_DUST_REFLECTANCE = 0.04
_WETTING_CM = 0.003  # a mean film this deep leaves 1/e of the surface dry
_TRAPPED = 0.47  # of diffuse light, turned back at the inside of the film
_GAMMA = 2.2
_UNEVENNESS = 0.3
# Liquid water's absorption per cm, roughly, by wavelength in nm.
_WATER = {
    500: 0.0003, 600: 0.002, 700: 0.006, 750: 0.027, 810: 0.02, 900: 0.07, 930: 0.14, 970: 0.48,
    1000: 0.4, 1070: 0.13, 1120: 0.25, 1160: 1.1, 1200: 1.25, 1270: 1.1, 1320: 1.9, 1370: 5,
    1400: 15, 1420: 26, 1450: 31, 1500: 20, 1550: 11, 1600: 7.2, 1680: 5.2, 1780: 8, 1850: 10,
    1900: 75, 1930: 125, 2000: 68, 2100: 27, 2200: 19, 2300: 24, 2400: 47, 2500: 90, 2950: 12000,
    3800: 110, 6100: 2700, 8000: 540, 15000: 3300,
}  # fmt: skip
FORMULAS = {
    "dust": f"covers c = 1 - exp(-{_DUST_CM2_PER_G} m / {_SURFACE_CM2}) of the surface, for m in g;"
    f" R becomes (1 - c) R + {_DUST_REFLECTANCE} c",
    "water": f"makes a film d = V / {_SURFACE_CM2} cm deep, for V in mL, which wets"
    f" 1 - exp(-d / {_WETTING_CM}) of the surface; there R becomes {1 - _TRAPPED:g} R T /"
    f" (1 - {_TRAPPED} R T), where T = exp(-4 a d) and a is water's absorption at that wavelength",
    "light": f"R becomes R E / {USUAL_LX}, for E in lx; the exposure and the white reference stay"
    " as they were",
}


class Condition(NamedTuple):
    light_lx: float = USUAL_LX
    dust_g: float = 0.0
    water_ml: float = 0.0


def changing_photo(photo: Pixels, rng: Generator) -> Callable[[Condition], Pixels]:
    """Dust and water lie in the same patches under every condition, so that only levels differ."""
    linear = ((np.arange(256, dtype=np.float32) / 255) ** _GAMMA)[photo]

    def patches(cells: int) -> Floats:
        coarse = _amounts(rng, (cells, cells)).astype(np.float32)
        return np.asarray(cv2.resize(coarse, photo.shape[1::-1])[..., None])

    dust, water = patches(6) * patches(64), patches(12)

    def under(condition: Condition) -> Pixels:
        changed = _changed(linear, condition, dust, water, np.zeros(1, np.float32))
        return np.asarray(255 * changed.clip(0, 1) ** (1 / _GAMMA) + 0.5, np.uint8)

    return under


def changing_spectrum(
    nm: Floats, values: Floats, white: float | None, rng: Generator
) -> Callable[[Condition], Floats]:
    """`white` is the value of a perfect white, or None for absorbance."""
    reflectance = values / white if white else 10 ** -values.astype(float).clip(-30, 30)
    absorption = np.exp(np.interp(nm, list(_WATER), np.log(list(_WATER.values()))))
    dust, water = _amounts(rng, (2, 1))

    def under(condition: Condition) -> Floats:
        changed = _changed(reflectance, condition, dust, water, absorption)
        return np.asarray(changed * white if white else -np.log10(changed), np.float32)

    return under


def guess_scale(nm: Floats, spectra: Floats) -> str:
    """Numbers alone cannot settle this, so a report says that it was guessed."""
    usual = np.median(spectra, axis=0)
    if (level := np.median(usual)) > 3:
        return "percent" if level < 200 else "counts"
    # Nearly everything absorbs more in the O-H and C-H bands than just below them.
    below, band = np.interp([1300, 1440], nm, usual, left=np.nan, right=np.nan)
    return "absorbance" if level <= 0 or band > below else "reflectance"


def white_of(scale: str, spectra: Floats) -> float | None:
    brightest = float(np.abs(spectra).max()) or 1.0
    return {"reflectance": 1.0, "percent": 100.0, "counts": brightest, "absorbance": None}[scale]


def _changed(
    reflectance: Floats, condition: Condition, dust: Floats, water: Floats, absorption: Floats
) -> Floats:
    """`dust` and `water` are the local amounts, as shares of the condition's."""
    covered = 1 - np.exp(dust * (-_DUST_CM2_PER_G * condition.dust_g / _SURFACE_CM2))
    dry = reflectance + covered * (_DUST_REFLECTANCE - reflectance)
    film_cm = water * (condition.water_ml / _SURFACE_CM2)
    # Down and up again, and diffuse light goes twice as far as straight light.
    returned = dry * np.exp(-4 * absorption * film_cm)
    wet = (1 - _TRAPPED) * returned / (1 - _TRAPPED * returned.clip(0, 1))
    wetted = 1 - np.exp(film_cm / -_WETTING_CM)
    return np.asarray((dry + wetted * (wet - dry)) * (condition.light_lx / USUAL_LX))


def _amounts(rng: Generator, shape: tuple[int, int]) -> Floats:
    """Positive, with a mean of 1."""
    return rng.lognormal(-(_UNEVENNESS**2) / 2, _UNEVENNESS, shape)
