"""Shares of what lies in several bins, from a sample of each, with 95% intervals.

A bin's count of one kind has exact (hypergeometric) bounds at every level, which are the quantiles
of two beta-binomial distributions. A share over several bins is bounded by drawing each count from
the side that works against it: the melded intervals of Fay, Proschan and Brittain.
"""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

import numpy as np

from sorter.sensing.arrays import Floats

DRAWS = 10_000
TAIL = 0.025
Share = dict[str, float | None]


class Bin(NamedTuple):
    size: int
    found: Mapping[str, int]  # by kind, in the sample; nothing for a bin that was not checked

    @property
    def checked(self) -> int:
        return sum(self.found.values())

    def count(self, kinds: Collection[str]) -> int:
        return sum(count for kind, count in self.found.items() if kind in kinds)


def purity(bin_: Bin, kinds: Collection[str], draws: int = DRAWS) -> Share | None:
    if not bin_.size:
        return None
    rng = np.random.default_rng(0)
    low, high = (_bound(rng, bin_, kinds, side, draws) / bin_.size for side in ("low", "high"))
    return _share(bin_.count(kinds) / bin_.checked if bin_.checked else None, low, high)


def share_in(
    bins: Mapping[str, Bin],
    kinds: Collection[str],
    inside: Collection[str],
    unplaced: int = 0,
    draws: int = DRAWS,
) -> Share | None:
    """Of all the items of these kinds, those in the bins `inside`. None if there can be none.

    `unplaced` items, like those in a bin that was not checked, could be of any kind.
    """
    rng = np.random.default_rng(0)

    def total(within: bool, side: Literal["low", "high"]) -> Floats:
        own = [each for name, each in bins.items() if (name in inside) == within]
        start = np.full(draws, float(unplaced * (side == "high")))
        return sum((_bound(rng, each, kinds, side, draws) for each in own), start)

    least, most = total(True, "low"), total(True, "high")
    least_else, most_else = total(False, "low"), total(False, "high")
    if not (most + most_else).any():
        return None
    low = np.where(most_else > 0, least / np.maximum(least + most_else, 1), 1.0)
    high = np.where(most > 0, most / np.maximum(most + least_else, 1), 0.0)
    counts = {name: b.size * b.count(kinds) / b.checked for name, b in bins.items() if b.checked}
    if not (whole := sum(counts.values())):
        return _share(None, np.zeros(1), np.ones(1))
    known = all(each.checked or not each.size for each in bins.values())
    return _share(sum(counts.get(name, 0) for name in inside) / whole if known else None, low, high)


def _bound(
    rng: np.random.Generator,
    bin_: Bin,
    kinds: Collection[str],
    side: Literal["low", "high"],
    draws: int,
) -> Floats:
    hits, unseen = bin_.count(kinds), bin_.size - bin_.checked
    a, b = hits + (side == "high"), bin_.checked - hits + (side == "low")
    if not (a and b and unseen):
        return np.full(draws, float(hits + unseen * (not b)))
    return np.asarray(hits + rng.binomial(unseen, rng.beta(a, b, draws)), float)


def _share(value: float | None, low: Floats, high: Floats) -> Share:
    lowest = float(np.quantile(low, TAIL, method="lower"))
    ends = [lowest, float(np.quantile(high, 1 - TAIL, method="higher"))]
    ends += [] if value is None else [value]
    return {"value": value, "low": min(ends), "high": max(ends)}


def in_words(share: Share | None) -> str:
    if share is None:
        return "none"
    span = f"{share['low']:.1%} to {share['high']:.1%}"
    if share["value"] is None:
        return f"not known ({span})"
    return f"{share['value']:.1%} ({span})"
