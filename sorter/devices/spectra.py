"""Turns what a spectrometer or a line camera read of one item into that item's spectrum."""

from collections.abc import Sequence

import numpy as np

from sorter.core.reasons import Reason
from sorter.devices.device import DeviceSpec
from sorter.sensing.arrays import MAX_BANDS, Floats, Pixels
from sorter.sensing.references import Correction
from sorter.sensing.scaling import bridged
from sorter.sensing.scans import Strip

# A spectrum this close to a reference is of a stuck tile or shutter, or of a dead lamp.
LIKE_WHITE, LIKE_DARK = 0.015, 0.003
LEAST_REFLECTANCE = 1e-6  # has an absorbance

Reduced = tuple[Floats, Sequence[int]]  # the wavelengths, mean and any pixels; those used


class Spectral:
    def __init__(
        self, spec: DeviceSpec, wavelengths_nm: Floats | None, correction: Correction | None = None
    ) -> None:
        """With no `correction`, the device's values are taken as they are."""
        self.correction, self._spec = correction, spec
        given = np.array(spec.scan.wavelengths_nm) if spec.scan else wavelengths_nm
        self._rows = slice(None, None, -1 if spec.scan and given[0] > given[-1] else 1)  # type: ignore[index]
        if given is None or len(given) < 2 or not np.all(np.diff(given[self._rows]) > 0):
            raise ValueError(f"{spec.name} must give rising wavelengths")
        if len(given) > MAX_BANDS:
            raise ValueError(f"{spec.name} has more than the limit of {MAX_BANDS} bands")
        self.wavelengths_nm: Floats = given[self._rows]
        self._strips = {
            lane: Strip(spec.scan, spec.frame.pixel_format, correction, lane)
            for lane in spec.lanes
            if spec.scan and spec.frame and correction
        }

    def of(self, lane: int, readings: Sequence[Pixels], pixels: bool = False) -> Reduced | Reason:
        used: Sequence[int] = range(len(readings))
        if self._spec.frame is None and readings[0].ndim == 2:
            return self._own_wavelengths(readings[0])
        if not all(map(self.fits, readings)):
            return Reason.BAD_READING
        if not (correction := self.correction):
            return _finite(self.wavelengths_nm, np.mean(readings, axis=0), used)
        if self._strips:
            shares = self._strips[lane].spectrum(readings)
        else:
            counts = np.array(readings)
            if not _is_finite(counts):
                return Reason.BAD_READING
            used = np.flatnonzero(~correction.saturated(counts)).tolist()
            if not used:
                return Reason.SATURATED
            shares = np.where(correction.alive, correction.spectra(counts[used]).mean(0), np.nan)
        if isinstance(shares, Reason):
            return shares
        shares = bridged(shares[None])[0]
        lit, policy = shares[correction.lit], self._spec.policy
        if np.abs(lit - 1).mean() < LIKE_WHITE or lit.mean() < LIKE_DARK:
            return Reason.BAD_READING
        if pixels:
            if isinstance(each := self._strips[lane].pixels(readings), Reason):
                return each
            shares = np.vstack([shares, bridged(each)])
        values = policy.reflectance(shares[..., self._rows])
        if policy.absorbance:
            values = -np.log10(np.maximum(values, LEAST_REFLECTANCE))
        return _finite(self.wavelengths_nm, values, used)

    def belt(self, lane: int, readings: Sequence[Pixels]) -> float | None:
        """The mean reflectance of readings of the bare belt."""
        readings = [each for each in readings if self.fits(each) and _is_finite(each)]
        if not (self.correction and readings):
            return None
        if self._strips:
            return self._strips[lane].belt(readings)
        return float(self.correction.spectra(np.array(readings))[:, self.correction.lit].mean())

    def fits(self, data: Pixels) -> bool:
        if frame := self._spec.frame:
            return frame.fits(data)
        return data.shape == self.wavelengths_nm.shape

    def _own_wavelengths(self, both: Floats) -> Reduced | Reason:
        if len(both) != 2 or not 2 <= both.shape[1] <= MAX_BANDS or np.any(np.diff(both[0]) <= 0):
            return Reason.BAD_READING
        # To within a band at each end, or a model would be given made-up values there.
        have, slack = both[0], float(np.ptp(both[0])) / (both.shape[1] - 1)
        low, high = self.wavelengths_nm[[0, -1]]
        if have[0] > low + slack or have[-1] < high - slack:
            return Reason.BAD_READING
        return _finite(have, both[1], (0,))


def _is_finite(data: Pixels) -> bool:
    return data.dtype.kind != "f" or bool(np.isfinite(data).all())


def _finite(wavelengths_nm: Floats, values: Floats, used: Sequence[int]) -> Reduced | Reason:
    both = np.vstack([wavelengths_nm, values], dtype=np.float32)
    return (both, used) if _is_finite(both) else Reason.BAD_READING
