"""Signs of a dirty lens or a fading lamp, and how strong one must be to warn of it."""

from typing import NamedTuple

from msgspec import Struct


class OpticsLimits(Struct, frozen=True):
    """The station file's keys. A share of 0 is not watched."""

    light_percent: float = 0.0
    dirt_percent: float = 0.0
    optics_s: float = 0.0


class Sign(NamedTuple):
    strength: float = 0.0  # 1 at its limit
    why: str = ""


def darker(change: float) -> str:
    """`change` is a share of what is usual."""
    return f"{abs(change):.0%} {'darker' if change < 0 else 'brighter'}"
