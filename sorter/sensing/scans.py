"""A push-broom camera's lines."""

from msgspec import Struct


class Scan(Struct, frozen=True, kw_only=True):
    wavelengths_nm: tuple[float, ...]  # of each row, rising or falling
    lanes: tuple[int, ...] = (0,)  # in equal strips, from the left
    mm_per_px: float = 1.0
    min_length_mm: float = 10.0
    belt_below: float = 0.1
    glare_above: float = 1.5
