"""Draws the demo's items and their spectra, so that it needs no data."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from sorter.core.errors import BadInputError, mistake
from sorter.sensing.arrays import Floats, Pixels
from sorter.sensing.datasets import DataSet
from sorter.simulator.rendered_benches import macerals, tailings, wool

BELT_RGB = (20, 120, 90)
_LEAST_CONTRAST = 50
_Colour = tuple[int, int, int]


def render(product: str, count: int, seed: int) -> list[DataSet]:
    """One data set for each of the product's models, each of `count` rows."""
    if product not in PRODUCTS:
        allowed = f"one of {', '.join(PRODUCTS)}"
        raise BadInputError(mistake("rendered items", "product", product, allowed))
    ids = [f"{product}-{seed}-{row}" for row in range(count)]
    return PRODUCTS[product](ids, np.random.default_rng(seed))


def _plums(ids: list[str], rng: Generator) -> list[DataSet]:
    shares = {"sound": 0.44, "rain_spot": 0.14, "scar": 0.14, "crack": 0.14, "rot": 0.14}
    labels = _draw_labels(rng, shares, len(ids))
    photos = [_plum(rng, label) for label in labels]
    sugar = 1 + 8 * rng.beta(2.4, 1.3, len(ids))
    nm = np.linspace(400, 1000, 119)
    skin = 0.12 + 0.45 * _step(nm, 520, 18) + 0.15 * _step(nm, 705, 10)
    absorbed = (
        _band(nm, 675, 18, rng.uniform(0.3, 0.7, len(ids)))  # chlorophyll
        + _band(nm, 970, 28, rng.uniform(0.3, 0.4, len(ids)))  # water
        + _band(nm, 905, 22, 0.035 * sugar)
    )
    spectra = _measure(rng, skin * np.exp(-absorbed), noise=0.002)
    return [
        DataSet("rendered-plums", ids, ids, "label", labels, photos=photos),
        DataSet("rendered-plum-sugar", ids, ids, "ssc_percent", sugar.tolist(), nm, spectra),
    ]


def _coal(ids: list[str], rng: Generator) -> list[DataSet]:
    labels = _draw_labels(rng, {"coal": 0.65, "gangue": 0.35}, len(ids))
    photos = [_lump(rng, label) for label in labels]
    nm = np.linspace(370, 1049, 256)
    ash = np.where(np.array(labels) == "coal", 0.15, 0.75) + rng.uniform(-0.12, 0.12, len(ids))
    level = 0.04 + ash[:, None] * (0.08 + 0.16 * _step(nm, 560, 60))
    spectra = _measure(rng, level * np.exp(-_band(nm, 900, 70, 0.25 * ash)), noise=0.002)
    return [DataSet("rendered-coal", ids, ids, "label", labels, nm, spectra, photos)]


def _beans(ids: list[str], rng: Generator) -> list[DataSet]:
    labels = _draw_labels(rng, {"good": 0.7, "bad": 0.3}, len(ids))
    photos = [_bean(rng, label) for label in labels]
    water = 8 + 8 * rng.beta(2, 2.6, len(ids))
    nm = np.linspace(370, 1049, 2048)
    browning = _band(nm, 450, 70, rng.uniform(0.1, 0.5, len(ids)))
    absorbed = browning + _band(nm, 965, 30, 0.025 * water)
    spectra = _measure(rng, (0.15 + 0.5 * _step(nm, 600, 70)) * np.exp(-absorbed), noise=0.004)
    return [
        DataSet("rendered-beans", ids, ids, "label", labels, photos=photos),
        DataSet("rendered-moisture", ids, ids, "moisture_percent", water.tolist(), nm, spectra),
    ]


PRODUCTS: dict[str, Callable[[list[str], Generator], list[DataSet]]] = {
    "plums": _plums,
    "coal": _coal,
    "ten-lane": _beans,
    "wool": wool,
    "macerals": macerals,
    "tailings": tailings,
}


def _draw_labels(rng: Generator, shares: dict[str, float], count: int) -> list[str]:
    return [str(name) for name in rng.choice(list(shares), count, p=list(shares.values()))]


def _step(nm: Floats, centre_nm: float, width_nm: float) -> Floats:
    return np.asarray(1 / (1 + np.exp((centre_nm - nm) / width_nm)))


def _band(nm: Floats, centre_nm: float, width_nm: float, depths: Floats) -> Floats:
    return np.outer(depths, np.exp(-0.5 * ((nm - centre_nm) / width_nm) ** 2))


def _measure(rng: Generator, reflectance: Floats, noise: float) -> Floats:
    gain = rng.uniform(0.9, 1.1, (len(reflectance), 1))  # items lie nearer and farther
    return np.asarray(gain * reflectance + rng.normal(0, noise, reflectance.shape), np.float32)


def _plum(rng: Generator, label: str) -> Pixels:
    skin = _surface(rng, (190, 200, 70), mottle=5)
    if label == "rain_spot":
        for _ in range(rng.integers(9, 18)):
            _blot(rng, skin, (150, 60, 50), radii=(0.022, 0.035), reach=0.36)
    elif label == "scar":
        _streak(rng, skin, (225, 160, 130), width=0.11, kink=0.01)
    elif label == "crack":
        _streak(rng, skin, (50, 28, 20), width=0.03, kink=0.045)
    elif label == "rot":
        _blot(rng, skin, (105, 62, 30), radii=(0.15, 0.24), reach=0.2)
    return _cut_out(rng, skin, corners=48, roughness=0.004)


def _lump(rng: Generator, label: str) -> Pixels:
    coal = label == "coal"
    face = _surface(rng, (34, 33, 38) if coal else (138, 128, 118), mottle=8 if coal else 12)
    for _ in range(rng.integers(2, 6)):
        _streak(rng, face, (58, 56, 64) if coal else (112, 100, 92), width=0.02, kink=0.02)
    return _cut_out(rng, face, corners=12, roughness=0.06)


def _bean(rng: Generator, label: str) -> Pixels:
    coat = _surface(rng, (205, 175, 125), mottle=6)
    height, width = coat.shape[:2]
    cv2.line(coat, (0, height // 2), (width, height // 2), (165, 130, 85), 4)
    for _ in range(rng.integers(1, 4) if label == "bad" else 0):
        _blot(rng, coat, (60, 38, 28), radii=(0.07, 0.16), reach=0.26)
    return _cut_out(rng, coat, corners=48, roughness=0.006)


def _surface(rng: Generator, colour: _Colour, mottle: float) -> Pixels:
    width = int(rng.integers(170, 201))
    height = int(width * rng.uniform(0.82, 1.0))
    tint = np.array(colour) * rng.uniform(0.92, 1.08) * rng.uniform(0.97, 1.03, 3)
    coarse = (tint + rng.normal(0, mottle, (14, 14, 1))).clip(0, 255).astype(np.uint8)
    return np.asarray(cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC))


def _spot(rng: Generator, surface: Pixels, reach: float) -> Floats:
    """A random (x, y), at most `reach` of the item's size from its middle."""
    angle, distance = rng.uniform(0, 2 * np.pi), reach * np.sqrt(rng.random())
    offset = distance * np.array([np.cos(angle), np.sin(angle)])
    return np.asarray((0.5 + offset) * surface.shape[1::-1])


def _blot(
    rng: Generator, surface: Pixels, colour: _Colour, radii: tuple[float, float], reach: float
) -> None:
    centre = _spot(rng, surface, reach).astype(int).tolist()
    axes = (rng.uniform(*radii, 2) * surface.shape[1]).astype(int).tolist()
    cv2.ellipse(surface, centre, axes, rng.uniform(0, 180), 0, 360, colour, -1, cv2.LINE_AA)


def _streak(rng: Generator, surface: Pixels, colour: _Colour, width: float, kink: float) -> None:
    size, angle = surface.shape[1], rng.uniform(0, np.pi)
    along = np.linspace(-1, 1, 7) * rng.uniform(0.18, 0.28)
    offsets = np.outer(along, [np.cos(angle), np.sin(angle)]) + rng.normal(0, kink, (7, 2))
    points = (_spot(rng, surface, 0.14) + size * offsets).astype(np.int32)
    cv2.polylines(surface, [points], False, colour, round(width * size), cv2.LINE_AA)


def _cut_out(rng: Generator, surface: Pixels, corners: int, roughness: float) -> Pixels:
    """Shade the surface as a dome, and lay it on the belt, touching the picture's four sides."""
    height, width = surface.shape[:2]
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + rng.uniform(0, 1)
    outline = np.c_[np.cos(angles), np.sin(angles)] * rng.normal(1, roughness, (corners, 1))
    outline = (outline - outline.min(0)) / np.ptp(outline, axis=0) * (width - 1, height - 1)
    inside = np.zeros((height, width), np.uint8)
    cv2.fillPoly(inside, [outline.round().astype(np.int32)], 255)
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) for side in (height, width))
    item = (surface * (1 - 0.2 * (y[:, None] ** 2 + x**2))[..., None]).astype(np.uint8)
    belt, margin = np.array(BELT_RGB), _LEAST_CONTRAST - 1
    item[cv2.inRange(item, belt - margin, belt + margin) > 0, 0] = belt[0] + _LEAST_CONTRAST
    return cv2.copyTo(item, inside, np.full_like(item, BELT_RGB))
