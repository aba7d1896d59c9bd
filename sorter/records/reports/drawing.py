"""What a page's charts and pictures need worked out: axes, lines and embedded images."""

import base64
import io
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from sorter.sensing.arrays import Floats, Pixels

_MOST_BANDS = 240


class Axis:
    """From the values' least to their most, at `start` and `end` in the picture."""

    def __init__(self, values: ArrayLike, start: float, end: float, ticks: int) -> None:
        low, high = float(np.min(values)), float(np.max(values))
        pad = 0.03 * (high - low) or 0.1 * abs(low) or 1
        self.low, self.high, self.start, self.end = low - pad, high + pad, start, end
        least = (self.high - self.low) / ticks
        power = 10 ** math.floor(math.log10(least))
        step = next(power * times for times in (1, 2, 5, 10, 20) if power * times >= least)
        counts = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        self.ticks = [count * step for count in counts]

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(float(self.start + share * (self.end - self.start)), 1)


class Chart:
    def __init__(self, xs: ArrayLike, ys: ArrayLike, width: int = 460, height: int = 360) -> None:
        self.width, self.height, small = width, height, height < 200
        self.x = Axis(xs, 40 if small else 62, width - 12, 4 if small else 7)
        self.y = Axis(ys, height - (20 if small else 44), 8, 4 if small else 7)

    def line(self, xs: Iterable[float], ys: Iterable[float]) -> str:
        return " ".join(f"{self.x(x)},{self.y(y)}" for x, y in zip(xs, ys, strict=True))


def thinned(nm: Floats, spectra: list[Floats], most: int = _MOST_BANDS) -> Floats:
    """Neighbouring bands are averaged, down to what a picture can show."""
    starts = np.arange(0, len(nm), math.ceil(len(nm) / most))
    sums = np.add.reduceat(np.array([nm, *spectra]), starts, 1)
    rows: Floats = sums / np.diff([*starts, len(nm)])
    return rows


def spectra_chart(nm: Floats, spectra: list[Floats], width: int, height: int) -> dict[str, Any]:
    rows = thinned(nm, spectra)
    chart = Chart(rows[0], rows[1:], width, height)
    return {"chart": chart, "lines": [chart.line(rows[0], values) for values in rows[1:]]}


def thumbnail(photo: Pixels, most_px: int = 256, exact_to_px: int = 0) -> str:
    image = Image.fromarray(photo)
    image.thumbnail((most_px, most_px))
    return embedded(image, "png" if max(photo.shape) <= exact_to_px else "jpeg")


def embedded(image: Image.Image, kind: str) -> str:
    image.save(file := io.BytesIO(), kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
