"""Dark and white references."""

from msgspec import Struct


class Response(Struct, frozen=True):
    """How a detector turns light into counts."""

    full_scale: float  # a pixel that reads this much is saturated
    dark_pixels: tuple[int, ...] = ()  # masked ones, which give the electric dark
    nonlinearity: tuple[float, ...] = ()  # counts are divided by this polynomial; constant first


class Policy(Struct, frozen=True):
    max_age_min: float = 480.0
    max_drift_percent: float = 10.0
    white_reflectance: float = 1.0
    absorbance: bool = False
