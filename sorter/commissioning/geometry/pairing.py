"""Pairs what a station saw with what passed the eye, by the pattern of the gaps alone."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sorter.commissioning.geometry.lookout import Sighting
from sorter.commissioning.geometry.rig import UntrustedError
from sorter.core.units import HostNs, Mm
from sorter.sensing.arrays import Floats

SEEN_SHARE = 0.7
RIVAL_SHARE = 0.65  # of the pieces that the best shift pairs


class Paired(NamedTuple):
    shift_mm: Mm  # the belt's travel from the eye until a piece was sighted under the middle
    within_mm: Mm  # two standard errors
    pieces: int
    scale: float  # a camera's: lengths in its frames, over those at the eye
    front_mm: Mm  # a camera's: where leading edges were most often


def pair(
    pieces: Sequence[tuple[Mm, Mm]],
    sightings: Sequence[Sighting],
    track: Sequence[tuple[HostNs, Mm]],
    sought_mm: tuple[Mm, Mm],
    tolerance_mm: Mm,
) -> Paired:
    """Each shift gets a vote from each piece that would then have been sighted."""
    times, along, lengths = np.array(sightings, float).reshape(-1, 3).T
    polled_ns, polled_mm = np.array(track, float).T
    places = np.interp(times, polled_ns, polled_mm, np.nan, np.nan) - along
    shifts = places - np.mean(pieces, 1)[:, None]  # a row for each piece
    tried = np.arange(*sought_mm, tolerance_mm / 4)
    votes = np.array([(abs(shifts - mm) <= tolerance_mm).any(1).sum() for mm in tried])
    best = tried[votes.argmax()]
    if votes.max() < SEEN_SHARE * len(pieces):
        raise UntrustedError(
            f"it saw no more than {votes.max()} of {len(pieces)} pieces at any one distance from "
            f"{sought_mm[0]:.0f} to {sought_mm[1]:.0f} mm"
        )
    if votes[abs(tried - best) > 3 * tolerance_mm].max(initial=0) > RIVAL_SHARE * votes.max():
        raise UntrustedError("the gaps were too regular to tell which piece was which")
    near = abs(shifts - np.median(shifts[abs(shifts - best) <= tolerance_mm])) <= tolerance_mm
    each = np.array([np.median(row[on]) for row, on in zip(shifts, near, strict=True) if on.any()])
    trimmed = np.sort(each)[len(each) // 6 : len(each) - len(each) // 6]
    deviation = np.std(each.clip(trimmed[0], trimmed[-1])) * len(each) / len(trimmed)
    rows, columns = np.nonzero(near)
    return Paired(
        float(trimmed.mean()),
        float(2 * deviation / math.sqrt(len(each))),
        len(each),
        float(np.median(lengths[columns] / np.diff(pieces)[rows, 0])),
        _commonest((along + lengths / 2)[columns], tolerance_mm),
    )


def _commonest(values: Floats, tolerance: float) -> float:
    """A piece may also show in the frames that its neighbours triggered."""
    ordered = np.sort(values)
    ends = np.searchsorted(ordered, ordered + tolerance, "right")
    first = int((ends - np.arange(len(ordered))).argmax())
    return float(np.median(ordered[first : ends[first]]))
