"""Gathers spectra on disk, and brings them onto the wavelengths that all of them cover."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from sorter.core.errors import BadInputError
from sorter.sensing.arrays import Floats
from sorter.sensing.scaling import resample

LEAST_SHARED = 0.75  # of each range; with less in common they are different instruments


class Spectra:
    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._grids: dict[bytes, int] = {}
        self._sources: dict[int, str] = {}  # where each grid was first seen
        self._places: list[tuple[int, int]] = []  # each spectrum's offset and grid

    def add(self, source: str, wavelengths_nm: Floats, values: Floats) -> int:
        grid = self._grids.setdefault(wavelengths_nm.astype(np.float32).tobytes(), len(self._grids))
        self._sources.setdefault(grid, source)
        self._places.append((self._spool.tell(), grid))
        self._spool.write(values.astype(np.float32).tobytes())
        return len(self._places) - 1

    def shared_nm(self) -> tuple[Floats, list[str]]:
        """The first spectrum's bands that all reach to within half a band, and what to tell."""
        grids = self._all_nm()
        low = max(nm[0] - (nm[1] - nm[0]) / 2 for nm in grids)
        high = min(nm[-1] + (nm[-1] - nm[-2]) / 2 for nm in grids)
        shared = grids[0][(low <= grids[0]) & (grids[0] <= high)]
        if len(shared) < 2 or any(high - low < LEAST_SHARED * np.ptp(nm) for nm in grids):
            spans = {f"{nm[0]:g} to {nm[-1]:g} nm": at for at, nm in enumerate(grids)}
            raise BadInputError(
                "these spectra have too few wavelengths in common for one table: "
                + "; ".join(f"{self._sources[at]} has {span}" for span, at in [*spans.items()][:6])
                + ". Export one station's, or one instrument's, at a time"
            )
        note = (
            f"the spectra have {len(grids)} different sets of wavelengths, so they are "
            f"interpolated onto {len(shared)} bands from {shared[0]:g} to {shared[-1]:g} nm"
        )
        return shared, [note] * (len(grids) > 1)

    def read(self, numbers: list[int], onto_nm: Floats) -> Iterator[Floats]:
        grids = self._all_nm()
        for number in numbers:
            offset, grid = self._places[number]
            self._spool.seek(offset)
            values = np.frombuffer(self._spool.read(grids[grid].nbytes), np.float32)
            yield resample(grids[grid], values, onto_nm)

    def _all_nm(self) -> list[Floats]:
        return [np.frombuffer(grid, np.float32) for grid in self._grids]
