"""What hits and misses say of a jet's window: the stretch in which its air takes a piece.

A blast sweeps from `start` to `end`, in mm of belt travel after a piece's middle passed the eye. It
hits if it ends after the window's first edge and starts before its last. Each pair of edges has a
weight, which no single answer can bring to nothing, so that later answers undo a mistaken one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sorter.core.units import Mm
from sorter.sensing.arrays import Floats

MISTAKEN = 0.02  # the share of answers
# Real pieces and jets blur an edge further than the PLC's timing does: by how much, how likely.
BLURS_MM = {0.0: 0.7, 1.0: 0.2, 2.5: 0.1}
LONG_BLAST_BLUR = 0.03  # of what it is longer by: its air is not that of the jet's own pulse
WIDTHS = 64
SURE = 0.99


class Blast(NamedTuple):
    middle_mm: Mm
    swept_mm: Mm


class Window:
    def __init__(self, low_mm: Mm, high_mm: Mm, width_mm: Mm, own_mm: Mm, jitter_mm: Mm) -> None:
        """Its middle is between the first two. `own_mm` is what the jet's usual blast sweeps."""
        self.answers: list[tuple[Blast, bool]] = []
        self._own_mm, self._blurs = own_mm, [jitter_mm + mm for mm in BLURS_MM]
        self._step = max(width_mm / 20, 0.25)
        self._widths = self._step * np.arange(1, WIDTHS + 1)
        self._places = np.arange(low_mm - self._widths[-1], high_mm + self._widths[-1], self._step)
        # Rows are first edges; columns are widths.
        self._lasts = np.arange(len(self._places) - WIDTHS)[:, None] + np.arange(1, WIDTHS + 1)
        self._middles = self._places[:-WIDTHS, None] + self._widths / 2
        likely = np.exp(-(np.log(self._widths / width_mm) ** 2))
        inside = (low_mm <= self._middles) & (self._middles <= high_mm)
        self._weights = np.multiply.outer(list(BLURS_MM.values()), inside * likely / self._widths)
        self._weigh(1.0)

    def expect(self, middles_mm: Floats, weights: Floats) -> None:
        self._weigh(np.interp(self._middles, middles_mm, weights, 0, 0))

    def resemble(self, other: "Window") -> None:
        """The same jet's at another speed, which is probably about as wide and as blurred."""
        theirs = other._weights.sum(1)
        near = np.exp(-(((self._widths[:, None] - self._widths) / (3 * self._step)) ** 2) / 2)
        blended = theirs @ near
        ours = self._weights.sum(1)
        self._weigh((0.9 * blended / blended.sum() / ours + 0.1)[:, None, :])

    def learn(self, blast: Blast, hit: bool) -> None:
        self.answers.append((blast, hit))
        chances = self._chances(blast)
        self._weigh(MISTAKEN + (1 - 2 * MISTAKEN) * (chances if hit else 1 - chances))

    @property
    def middle_mm(self) -> Mm:
        return self._quantiles(0.5)[0]

    @property
    def width_mm(self) -> Mm:
        return float(self._weights.sum((0, 1)) @ self._widths)

    def within_mm(self, sureness: float = 0.95) -> Mm:
        low, middle, high = self._quantiles((1 - sureness) / 2, 0.5, (1 + sureness) / 2)
        return max(middle - low, high - middle)

    def contradictions(self) -> int:
        """Answers that the rest say are mistaken."""
        hits = [(float((self._chances(b) * self._weights).sum()), hit) for b, hit in self.answers]
        return sum((chance if hit else 1 - chance) < 0.03 for chance, hit in hits)

    def most_telling(self, sweeps_mm: Sequence[Mm], earliest_mm: Mm) -> Blast:
        """Of the blasts that start no earlier than that, the one whose answer teaches most."""
        options = []
        for swept in sweeps_mm:
            hits, noise = self._foresee(swept)
            gain = np.where(self._places - swept / 2 >= earliest_mm, _entropy(hits) - noise, -1)
            options.append((gain.max(), Blast(float(self._places[gain.argmax()]), swept)))
        return max(options)[1]

    def test(self, late: bool, hit: bool) -> Blast:
        """The usual blast nearest to an edge that is sure to hit, or to miss."""
        hits, _ = self._foresee(self._own_mm)
        peak, away = int(hits.argmax()), 1 if late else -1
        side = hits[peak::away]
        beyond = np.flatnonzero(side < (min(SURE, hits[peak]) if hit else 1 - SURE))
        steps = beyond[0] - hit if beyond.size else len(side) - 1
        return Blast(float(self._places[peak + away * steps]), self._own_mm)

    def _weigh(self, factors: Floats | float) -> None:
        self._weights *= factors
        self._weights /= self._weights.sum()

    def _quantiles(self, *shares: float) -> list[Mm]:
        halves = 2 * np.arange(len(self._lasts))[:, None] + np.arange(1, WIDTHS + 1)
        weights = np.bincount(halves.ravel(), self._weights.sum(0).ravel())
        middles = self._places[0] + self._step / 2 * np.arange(len(weights))
        return [float(mm) for mm in np.interp(shares, weights.cumsum() - weights / 2, middles)]

    def _past(self, mm: Floats, blur_mm: Mm, swept_mm: Mm) -> Floats:
        """The chance that something meant to be this far past an edge is past it."""
        deviation = blur_mm + LONG_BLAST_BLUR * abs(swept_mm - self._own_mm)
        chance: Floats = (1 + np.tanh(0.9 * mm / deviation)) / 2
        return chance

    def _chances(self, blast: Blast) -> Floats:
        (middle, swept), places, each = blast, self._places, []
        for blur in self._blurs:
            reached = self._past(middle + swept / 2 - places[:-WIDTHS], blur, swept)
            missed = self._past(middle - swept / 2 - places[1:], blur, swept)
            each.append(reached[:, None] - sliding_window_view(missed, WIDTHS))
        return np.array(each)

    def _foresee(self, swept: Mm) -> tuple[Floats, Floats]:
        """For a blast at each place: the chance of a hit, and the answer's own noise."""
        size = len(self._places)
        apart = self._step * np.arange(1 - size, size)
        hits, noise = np.zeros(size), np.zeros(size)
        for blur, weights in zip(self._blurs, self._weights, strict=True):
            firsts = np.pad(weights.sum(1), (0, WIDTHS))
            lasts = np.bincount(self._lasts.ravel(), weights.ravel(), size)
            for edges, sign in ((firsts, 1), (lasts, -1)):
                past = self._past(apart + sign * swept / 2, blur, swept)
                hits += sign * np.convolve(past, edges, "valid")
                noise += np.convolve(_entropy(past) - _entropy(np.zeros(1)), edges, "valid")
        return hits, noise


def _entropy(hits: Floats) -> Floats:
    yes = MISTAKEN + (1 - 2 * MISTAKEN) * hits
    entropy: Floats = -yes * np.log(yes) - (1 - yes) * np.log(1 - yes)
    return entropy
