"""The shutter and the white tile of a simulated spectral station."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence

BEGINS, ENDS = 0.15, 0.6  # of the stated time to move


def in_the_way(
    covers: Mapping[str, Sequence[tuple[int, bool]]], name: str, time_ns: int, move_ns: int
) -> float:
    """From 0 to 1."""
    changes = covers.get(name, ())
    if not (index := bisect_right(changes, (time_ns, True))):
        return 0.0
    since_ns, on = changes[index - 1]
    if not on and not (index > 1 and changes[index - 2][1]):
        return 0.0
    moved = min(max(((time_ns - since_ns) / move_ns - BEGINS) / (ENDS - BEGINS), 0.0), 1.0)
    return moved if on else 1 - moved
