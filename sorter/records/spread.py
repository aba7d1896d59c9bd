"""How some numbers are distributed, in a form that is small and that adds up in any order."""

import math
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

PER_UNIT = 10**6  # the finest bins
MOST_BINS = 500
LARGEST = 9e12  # a bin's number must fit 64 bits; anything larger counts as this


class Moments(Struct, frozen=True, array_like=True, gc=False):
    count: int
    mean: float
    squares: float  # the sum of the squared differences from the mean
    least: float
    most: float

    @property
    def sd(self) -> float | None:
        return math.sqrt(self.squares / (self.count - 1)) if self.count > 1 else None

    def __add__(self, other: "Moments") -> "Moments":
        count, apart = self.count + other.count, other.mean - self.mean
        shift = apart * other.count / count
        squares = self.squares + other.squares + apart * shift * self.count
        ends = min(self.least, other.least), max(self.most, other.most)
        return Moments(count, self.mean + shift, squares, *ends)


class Spread(Struct, array_like=True):
    """The bins are as narrow as `MOST_BINS` allows. Only those in use count, so that one wild
    value costs the others nothing."""

    exits: dict[str | None, Moments] = {}
    width: int = 1  # of a bin, in units over PER_UNIT: a power of ten
    bins: dict[int, int] = {}

    def take(self, exit_: str | None, values: Sequence[float]) -> None:
        if not all(-LARGEST <= each <= LARGEST for each in values):
            values = [min(max(each, -LARGEST), LARGEST) for each in values if math.isfinite(each)]
        if values:
            mean, width = math.fsum(values) / len(values), self.width
            squares = math.fsum([(each - mean) ** 2 for each in values])
            moments = Moments(len(values), mean, squares, min(values), max(values))
            bins = Counter([round(each * PER_UNIT) // width for each in values])
            self.merge(Spread({exit_: moments}, width, bins))

    def merge(self, other: "Spread") -> None:
        for exit_, moments in other.exits.items():
            self.exits[exit_] = self.exits[exit_] + moments if exit_ in self.exits else moments
        if other.width > self.width:
            self._widen(other.width // self.width)
        _pour(other.bins, self.width // other.width, self.bins)
        while len(self.bins) > MOST_BINS:
            self._widen(10)

    def _widen(self, times: int) -> None:
        self.width, self.bins = self.width * times, _pour(self.bins, times, {})


def _pour(bins: dict[int, int], times_wider: int, into: dict[int, int]) -> dict[int, int]:
    held = into.get
    for number, count in bins.items():
        number //= times_wider
        into[number] = held(number, 0) + count
    return into
