"""Whether a figure stayed flat over a soak's periods. Each is given one value for each period."""

import statistics
from collections.abc import Sequence
from itertools import pairwise

PERIODS, WARMING = 10, 2  # the first ones fill caches and rings, and are not judged
GROWTH_MB = 5.0  # in all, however it comes
CLIMB_MB = 1.0  # in all, if it comes period after period
OPENED_ONCE = 4  # a database opens three files
ENDS = 3  # periods at either end, whose latencies are compared
DRIFTS = {"p50": (1.25, 0.3), "p99": (1.5, 2.0)}  # the most allowed: a factor, and then ms more


def growth(values: Sequence[float]) -> float:
    return round(values[-1] - values[WARMING], 2)


def climb(values: Sequence[float]) -> float:
    """The growth that is steady and stays.

    A leak is in most steps, which a cache is not. It also lifts the later half above the earlier,
    which the index of a trace file does not, as that goes with its file.
    """
    judged = values[WARMING:]
    steps, half = [after - before for before, after in pairwise(judged)], len(judged) // 2
    lift = (min(judged[half:]) - min(judged[:half])) / half
    return round(min(statistics.median(steps), lift) * len(steps), 2)


def memory_is_flat(floors_mb: Sequence[float]) -> bool:
    return growth(floors_mb) <= GROWTH_MB and climb(floors_mb) <= CLIMB_MB


def count_is_flat(floors: Sequence[float]) -> bool:
    """Of descriptors or threads. Something may be opened at its first use, but once."""
    judged = floors[WARMING:]
    heights = sum(judged[n] > max(judged[:n]) for n in range(1, len(judged)))
    return growth(floors) <= (OPENED_ONCE if heights <= 1 else 0)


def latency_ends(values_ms: Sequence[float]) -> tuple[float, float]:
    """As usual early on, and at best late: a drift spares no late period, and a busy spell does."""
    return statistics.median(values_ms[WARMING : WARMING + ENDS]), min(values_ms[-ENDS:])


def latency_is_flat(values_ms: Sequence[float], mark: str) -> bool:
    (early, late), (factor, more_ms) = latency_ends(values_ms), DRIFTS[mark]
    return late <= factor * early + more_ms
